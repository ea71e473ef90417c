#include "cli/mpirun/line.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "cli/text_file.hpp"
#include "info/version.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/environment.hpp"
#include "start/ssh/messages.hpp"

namespace rankrun::launcher {
namespace {

void read_flag(MpirunLine& line, Arguments& argv, const std::vector<Flag<MpirunLine>>& flags) {
    FlagWord word(argv.take());
    note_whose(line, word);
    line.options.typed_names.insert(word.name);
    // Hydra's -genv and -env also take VAR=VALUE as a single argument.
    if (word.is_among("genv,env") && !argv.done() && argv.peek().find('=') != std::string::npos) {
        const Setting setting = Given{word.typed, argv.take()}.setting();
        return (word.name == "genv" ? line.options.settings : line.app.settings).push_back(setting);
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
        if (line.app.command.empty()) continue;
        close_hosts_of_app(line);
        line.options.listed.push_back(std::exchange(line.app, {}));
    }
}

// The originals split these files at white space, and give quotes and backslashes no meaning.
void read_apps_in(MpirunLine& line, const std::string& path) {
    const auto is_whole = [](std::string_view) { return true; };
    for_each_line(line.sources.text_of(path, "app file"), path, is_whole, [&line](std::string text) {
        std::ranges::replace(text, '\t', ' ');
        read_apps(line, Arguments(os::split(text.substr(0, text.find('#')), ' ')));
    });
}

void read_line(MpirunLine& line, const std::vector<std::string>& arguments) {
    read_apps(line, Arguments(arguments));
    if (!line.app_file.empty() && !line.options.help) read_apps_in(line, std::string(line.app_file));
}

// The flags in Hydra's default configuration file yield to those of the line, and so do its hosts.
void read_hydra_config(MpirunLine& line, const std::string& path) {
    read_apps_in(line, path);
    if (!line.options.listed.empty()) cannot_honour(path, "it names a program, so give it with -configfile");
    close_hosts_of_app(line);
    if (!line.app.hosts.empty()) line.hydras_hosts = std::exchange(line.app.hosts, {});
}

// Applies the variables and files of each original that the `typed` line may be meant for.
void apply_defaults(MpirunLine& line, const MpirunLine& typed) {
    const auto may_be = [&typed](Original original) {
        if (typed.is_hydras != typed.is_open_mpis && (typed.is_hydras || original == Original::hydra))
            return typed.is_hydras == (original == Original::hydra);
        const std::optional<Original> linked = typed.sources.linked(typed.command());
        return !linked || linked == original || (typed.is_open_mpis && linked == Original::hydra);
    };
    apply_hydra_variables(line, may_be);
    apply_parameters(line, typed.parameters, may_be);
    std::ranges::move(std::exchange(line.first_exports, {}), std::back_inserter(line.options.settings));
    const std::string config = typed.app_file.empty() ? hydra_config_file(line.sources) : "";
    if (!config.empty() && may_be(Original::hydra)) read_hydra_config(line, config);

    const os::Environment& environment = line.sources.environment;
    if (const auto limit = environment.get("MPIEXEC_TIMEOUT"))
        line.options.timeouts.job = parse_duration("MPIEXEC_TIMEOUT", *limit);
    // Scripts for mpirun set these variables themselves, so pass them on, unless an enclosing rankrun set
    // them.
    for (const char* const name : {"MASTER_ADDR", "MASTER_PORT"}) {
        if (environment.has(name) && !environment.has(kForkedInVariable))
            line.options.settings.push_back({name, {}});
    }
}

// Returns the line's flags, and those of rankrun's options that the line's values and parameters amount to.
std::set<std::string> names_against_defaults(const MpirunLine& typed) {
    std::set<std::string> names = typed.options.typed_names;
    for (const std::string& word : words_of(typed.map_by)) {
        if (word.starts_with("pe=")) names.insert("cpus-per-rank");
        if (word == "rankfile" || word.starts_with("pe-list=")) names.insert("bind-to");
    }
    if (!typed.rank_file.empty()) names.insert("bind-to");
    for (const Setting& parameter : typed.parameters) {
        if (os::matches(parameter.name, {"*_max_restarts", "*_enable_recovery", "state_base_recoverable"}))
            names.insert("disable-recovery");
    }
    return names;
}

void list_apps(MpirunLine& line) {
    Options& options = line.options;
    if (options.listed.empty()) close_hosts_of_app(line);
    options.apps = options.listed.empty() ? std::vector{line.app} : std::exchange(options.listed, {});
    for (App& app : options.apps) {
        if (app.folder.empty()) app.folder = line.folder.empty() ? "." : line.folder;
    }
}

// Returns the size of one of several apps that has no -n: a rank for each slot of its hosts. Open MPI refuses
// such an app if it has no hosts of its own, and here it gets one rank.
int default_size(const MpirunLine& line, const App& app) {
    const LayoutOptions& layout = line.options.layout;
    const bool is_hydra = layout.mapping.original == Original::hydra;
    const bool fills_jobs_hosts = is_hydra || (line.first_app_has_hosts && &app == line.options.apps.data());
    const std::vector<Host>& hosts = fills_jobs_hosts && app.hosts.empty() ? layout.hosts : app.hosts;
    const auto lacks_slots = [](const Host& host) { return host.slots == 0; };
    if (is_hydra ? hosts.empty() && line.sources.environment.has("SLURM_JOB_ID")
                 : layout.mapping.per_part > 0 || std::ranges::any_of(hosts, lacks_slots))
        throw Error(fmt::format("give -n for {}, since it is one of several programs", app.command.at(0)));
    const int each = is_hydra ? layout.mapping.each_entry : 0;
    long long size = hosts.empty() ? std::max(each, 1) : 0;
    for (const Host& host : hosts) size += each > 0 ? each : std::max(host.slots, 1);
    return static_cast<int>(std::min<long long>(size, kMaxRanks + 1));
}

// Applies what depends on the original, other than the mapping.
void complete_apps(MpirunLine& line) {
    Options& options = line.options;
    const Original original = options.layout.mapping.original;
    long long total = 0;
    for (App& app : options.apps) {
        if (app.size == 0 && options.apps.size() > 1) app.size = default_size(line, app);
        total += app.size;
    }
    if (total > kMaxRanks)
        throw Error(fmt::format("the programs have {} ranks, and a job at most {}", total, kMaxRanks));
    if (original == Original::open_mpi_5 && !line.contradiction.empty())
        throw Error(line.contradiction +
                    " is given twice, and Open MPI 5 would take the first; give it once");
    std::vector<Setting>& exports =
        original == Original::open_mpi_4 ? options.apps[0].settings : options.settings;
    exports.insert(exports.end(), line.first_exports.begin(), line.first_exports.end());
    constexpr const char* kUnbuffered = "GFORTRAN_UNBUFFERED_PRECONNECTED";
    if (!line.is_open_mpis && !line.sources.environment.has(kUnbuffered))
        options.settings.insert(options.settings.begin(), {kUnbuffered, "y"});
}

// ssh uses the first value that an option is given, so the user's arguments go before the defaults.
void add_ssh_arguments(std::vector<std::string>& command, const std::vector<std::string>& arguments) {
    if (arguments.empty()) return;
    if (command.empty()) command = ssh::usual_ssh();
    command.insert(command == ssh::usual_ssh() ? command.begin() + 1 : command.end(), arguments.begin(),
                   arguments.end());
}

// Horovod and others look for the MPI's name in this text, to know which flags to give.
std::string mpirun_version(const MpirunSources& sources) {
    const bool is_hydra = sources.installed && sources.installed->original == Original::hydra;
    return version_text() +
           fmt::format("In place of: {}\n", is_hydra ? "MPICH's HYDRA" : "Open MPI's mpirun");
}

}  // namespace

const std::string& MpirunSources::text_of(const std::string& path, const std::string& kind) {
    if (!files_.contains(path)) files_.emplace(path, read_text_file(path, kind));
    return files_[path];
}

std::optional<Original> MpirunSources::linked(const std::vector<std::string>& command) {
    if (!linked_.contains(command)) linked_.emplace(command, linked_mpi(command, environment));
    return linked_[command];
}

std::vector<Coverage> mpirun_coverage() {
    return {coverage_of("Flags of mpirun and mpiexec", mpirun_flags(), mpirun_refusals()),
            parameter_coverage(), hydra_variable_coverage()};
}

std::string mpirun_help() {
    const auto flags = mpirun_flags();
    return help_of(
        "Runs a command line of Open MPI's mpirun or MPICH's mpiexec, with one dash or two.\n"
        "Usage: rankrun-mpirun [options] PROGRAM [ARGS...] [: [options] PROGRAM [ARGS...]]...",
        {flags.begin(), flags.end()});
}

Options parse_mpirun(const std::vector<std::string>& arguments, const os::Environment& environment) {
    MpirunSources sources(environment);
    MpirunLine typed{sources}, line{sources};
    read_line(typed, arguments);
    if (typed.options.help || typed.options.version) {
        typed.options.answer = typed.options.help ? mpirun_help() : mpirun_version(sources);
        return typed.options;
    }
    Options& options = line.options;
    options.layout.by_slots = options.start.overlaps_steps = options.variables.describes_apps = true;
    options.variables.threads = EnvironmentOptions::Threads::unset;
    options.placement.visibility = GpuVisibility::all;
    options.placement.leaves_gpus_visible = true;
    apply_defaults_to_dialect(options, names_against_defaults(typed), environment);
    apply_defaults(line, typed);
    read_line(line, arguments);

    list_apps(line);
    add_ssh_arguments(options.start.ssh, line.ssh_arguments);
    read_host_qualifiers(line);
    choose_hosts(line);
    resolve_mapping(line);
    complete_apps(line);
    finish_dialect(options);
    return options;
}

}  // namespace rankrun::launcher
