#include "cli/mpirun/line.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "cli/text_file.hpp"
#include "info/version.hpp"
#include "rankrun/error.hpp"
#include "ranks/environment.hpp"
#include "start/ssh/messages.hpp"

namespace rankrun::launcher {
namespace {

void read_flag(MpirunLine& line, Arguments& argv, const std::vector<Flag<MpirunLine>>& flags) {
    FlagWord word(argv.take());
    // Hydra's -genv and -env also take VAR=VALUE as a single argument.
    if (word.is_among("genv,env") && !argv.done() && argv.peek().find('=') != std::string::npos) {
        const Setting setting = Given{word.typed, argv.take()}.setting();
        (word.name == "genv" ? line.options.settings : line.app.settings).push_back(setting);
        line.is_hydras = true;
        return;
    }
    const auto flag =
        std::ranges::find_if(flags, [&](const FlagText& each) { return word.is_among(each.names); });
    if (flag != flags.end()) return apply_flag(*flag, word, argv, line);
    read_other_flag(word, argv, line.options, mpirun_refusals(), {flags.begin(), flags.end()});
}

// Reads FLAGS PROGRAM ARGS : FLAGS PROGRAM ARGS ...
void read_apps(MpirunLine& line, Arguments argv) {
    const std::vector<Flag<MpirunLine>> flags = mpirun_flags();
    while (!argv.done()) {
        while (!argv.done() && argv.peek().size() > 1 && argv.peek().starts_with('-') && argv.peek() != "--")
            read_flag(line, argv, flags);
        if (!argv.done() && argv.peek() == "--") argv.take();
        while (!argv.done() && argv.peek() != ":") line.app.command.push_back(argv.take());
        if (!argv.done()) argv.take();
        if (!line.app.command.empty()) line.options.listed.push_back(std::exchange(line.app, {}));
    }
}

void read_environment(MpirunLine& line, const os::Environment& environment) {
    for (const auto& [name, value] : environment.entries()) {
        if (os::matches(name, {"OMPI_MCA_*", "PRTE_MCA_*"}))
            take_launcher_parameter(line, name.substr(name.find("MCA_") + 4), value);
    }
    if (const auto limit = environment.get("MPIEXEC_TIMEOUT"))
        line.options.timeouts.job = parse_duration("MPIEXEC_TIMEOUT", *limit);
    // Scripts for mpirun set these variables themselves, so pass them on, unless an enclosing rankrun set
    // them.
    for (const char* const name : {"MASTER_ADDR", "MASTER_PORT"}) {
        if (environment.has(name) && !environment.has(kForkedInVariable))
            line.options.settings.push_back({name, {}});
    }
}

// A host list belongs to its own app. But if only the first app has one, as with Hydra's -hosts or a single
// app, it applies to the whole job. If there is a host file too, the list then selects hosts from that file.
void resolve_lists(MpirunLine& line) {
    Options& options = line.options;
    std::vector<Host>& first = options.apps.front().hosts;
    const bool others_list = std::any_of(options.apps.begin() + 1, options.apps.end(),
                                         [](const App& app) { return !app.hosts.empty(); });
    options.layout.hosts = line.file_hosts;
    if (first.empty() || others_list) return;
    const auto same = [](const Host& a) { return [&a](const Host& b) { return a.name == b.name; }; };
    for (const Host& host : line.file_hosts.empty() ? std::vector<Host>() : first) {
        if (std::ranges::none_of(line.file_hosts, same(host)))
            throw Error(fmt::format("{} is in the host list, but not in the host file", host.name));
    }
    std::erase_if(options.layout.hosts,
                  [&](const Host& host) { return std::ranges::none_of(first, same(host)); });
    if (options.layout.hosts.empty()) options.layout.hosts = first;
    first.clear();
}

}  // namespace

std::string mpirun_help() {
    const auto flags = mpirun_flags();
    return help_of(
        "Runs a command line of Open MPI's mpirun or MPICH's mpiexec, with one dash or two.\n"
        "Usage: rankrun-mpirun [options] PROGRAM [ARGS...] [: [options] PROGRAM [ARGS...]]...",
        {flags.begin(), flags.end()});
}

Options parse_mpirun(const std::vector<std::string>& arguments, const os::Environment& environment) {
    MpirunLine line;
    Options& options = line.options;
    options.layout.by_slots = options.start.overlaps_steps = options.variables.describes_apps = true;
    options.variables.threads = EnvironmentOptions::Threads::unset;
    options.placement.visibility = GpuVisibility::all;
    options.placement.leaves_gpus_visible = true;
    read_environment(line, environment);
    read_apps(line, Arguments(arguments));
    if (options.help || options.version) {
        options.answer = options.help ? mpirun_help() : version_text();
        return options;
    }
    if (const std::string path = line.app_file; !path.empty()) {
        for_each_line(read_text_file(path, "app file"), path, has_shell_comment,
                      [&line](const std::string& text) { read_apps(line, Arguments(split_words(text))); });
    }
    if (const auto path = environment.get("HYDRA_HOST_FILE");
        path && line.file_hosts.empty() && !line.is_open_mpis &&
        (options.listed.empty() || options.listed[0].hosts.empty()))
        read_apps(line, Arguments({"-f", *path}));

    options.apps = options.listed.empty() ? std::vector{line.app} : std::exchange(options.listed, {});
    long long total = 0;
    for (App& app : options.apps) {
        if (options.apps.size() > 1) app.size = std::max(app.size, 1);
        if (app.folder.empty()) app.folder = line.folder.empty() ? "." : line.folder;
        total += app.size;
    }
    if (total > kMaxRanks)
        throw Error(fmt::format("the programs have {} ranks, and a job at most {}", total, kMaxRanks));
    if (!line.ssh_arguments.empty()) {
        if (options.start.ssh.empty()) options.start.ssh = ssh::usual_ssh();
        // ssh uses the first value that an option is given, so the user's arguments go before the defaults.
        options.start.ssh.insert(
            options.start.ssh == ssh::usual_ssh() ? options.start.ssh.begin() + 1 : options.start.ssh.end(),
            line.ssh_arguments.begin(), line.ssh_arguments.end());
    }
    resolve_lists(line);
    resolve_mapping(line, environment);
    finish_dialect(options);
    return options;
}

}  // namespace rankrun::launcher
