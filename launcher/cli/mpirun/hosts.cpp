// Decides the hosts of an mpirun line: from its lists and files, a rank file, a scheduler, or the defaults.
#include <fmt/core.h>
#include <algorithm>
#include <sstream>
#include <utility>

#include "cli/host_file.hpp"
#include "cli/mpirun/line.hpp"
#include "cli/text_file.hpp"
#include "link/addresses.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

Host with_slots(const std::string& name, const std::string& slots) {
    return parse_host_list(name + ':' + slots, 1).at(0);
}

// Returns the hosts of a PBS, Cobalt, LoadLeveler, LSF or Grid Engine job. rankrun reaches them by ssh.
std::vector<Host> scheduled_hosts(MpirunLine& line) {
    const os::Environment& environment = line.sources.environment;
    std::vector<Host> hosts;
    for (const char* const variable : {"PBS_NODEFILE", "COBALT_NODEFILE", "LOADL_HOSTFILE"}) {
        const std::string path = environment.text(variable);
        if (path.empty()) continue;
        hosts = parse_host_file(line.sources.text_of(path, std::string("file in ") + variable), path).hosts;
        for (Host& host : hosts) host.slots = std::max(host.slots, 1);
        return hosts;
    }
    std::istringstream pairs(environment.text("LSB_MCPU_HOSTS"));
    for (std::string name, slots; pairs >> name >> slots;) hosts.push_back(with_slots(name, slots));
    if (const std::string path = environment.text("PE_HOSTFILE"); hosts.empty() && !path.empty()) {
        for_each_line(line.sources.text_of(path, "file in PE_HOSTFILE"), path, has_shell_comment,
                      [&hosts](const std::string& text) {
                          const std::vector<std::string> words = split_words(text);
                          if (!words.empty())
                              hosts.push_back(with_slots(words[0], words.size() > 1 ? words[1] : "1"));
                      });
    }
    return hosts;
}

std::vector<Host> default_hosts(MpirunLine& line) {
    if (!line.hydras_hosts.empty()) return line.hydras_hosts;
    if (line.ignores_scheduler) return line.open_mpis_hosts;
    if (line.sources.environment.has("SLURM_JOB_ID")) return {};
    const std::vector<Host> scheduled = scheduled_hosts(line);
    return scheduled.empty() ? line.open_mpis_hosts : scheduled;
}

// `name` is a host, or +nN for the Nth of the job's hosts.
Host host_of_rank(const std::string& name, const std::vector<Host>& known) {
    if (os::matches(name, {"+n*", "+N*"})) {
        if (known.empty()) throw Error(name + " needs a list of hosts; give --hostfile too");
        return known[static_cast<std::size_t>(
            parse_count("+n", name.substr(2), 0, static_cast<int>(known.size()) - 1))];
    }
    const Host host = parse_host_list(name, 1).at(0);
    const auto listed = std::ranges::find(known, host.name, &Host::name);
    if (listed == known.end() && !known.empty() && !is_this_host(host.name))
        throw Error(name + " is not among the job's hosts");
    return listed == known.end() ? host : *listed;
}

// Each line is "rank N=HOST slot=CPUS". Returns the host of each rank.
std::vector<Host> read_rank_file(MpirunLine& line, const std::vector<Host>& known) {
    std::map<int, std::pair<Host, std::string>> ranks;
    const std::string& path = line.rank_file;
    for_each_line(line.sources.text_of(path, "rank file"), path, has_shell_comment, [&](std::string text) {
        std::ranges::replace(text, '=', ' ');
        const std::vector<std::string> words = split_words(text);
        if (words.empty()) return;
        if (words.size() < 5 || !os::matches(words[0], {"rank", "Rank", "RANK"}) ||
            !os::matches(words[3], {"slot", "slots", "Slot", "SLOT"}))
            throw Error("a line is like 'rank 0=node1 slot=0-3'");
        const std::string slot = os::join({words.begin() + 4, words.end()}, "");
        if (slot.find_first_not_of("0123456789,-:;*") != std::string::npos)
            throw Error(fmt::format("slot={} is not a list of cores such as 0-3, or SOCKET:CORES", slot));
        if (!ranks
                 .try_emplace(parse_count("a rank", words[1], 0, kMaxRanks - 1),
                              host_of_rank(words[2], known), slot)
                 .second)
            throw Error(fmt::format("rank {} has a line already", words[1]));
    });
    std::vector<Host> hosts;
    for (auto& [rank, seat] : ranks) {
        if (rank != std::ssize(hosts)) break;
        hosts.push_back(std::move(seat.first));
        line.options.layout.mapping.rank_slots.push_back(std::move(seat.second));
    }
    if (hosts.empty() || (hosts.size() < ranks.size() && line.options.apps[0].size == 0))
        throw Error(fmt::format("{} has no line for rank {}", path, hosts.size()));
    return hosts;
}

// With a rank file or seq, each entry of the list is one rank.
void check_one_entry_per_rank(const MpirunLine& line) {
    const Options& options = line.options;
    long long ranks = 0;
    for (const App& app : options.apps) {
        if (!app.hosts.empty())
            cannot_honour("a host list for each program", "a rank file or seq takes one list for the job");
        ranks += app.size;
    }
    if (const std::size_t entries = options.layout.hosts.size();
        entries == 0 || ranks > static_cast<long long>(entries)) {
        throw Error(line.rank_file.empty()
                        ? fmt::format("seq needs a line of a host file for each rank, and has {}", entries)
                        : fmt::format("{} has no line for rank {}", line.rank_file, entries));
    }
}

void apply_limits(MpirunLine& line) {
    Options& options = line.options;
    const os::Environment& environment = line.sources.environment;
    const std::vector<Host> hosts = distinct_hosts(options.apps, options.layout.hosts);
    if ((line.stays_local || line.ignores_scheduler) && options.rendezvous.backend == "auto")
        options.rendezvous.backend = "local";
    for (const Host& host : line.stays_local || line.skips_local_host ? hosts : std::vector<Host>()) {
        if (is_this_host(host.name)) {
            if (line.skips_local_host) options.start.excluded.push_back(host.name);
        } else if (line.stays_local) {
            cannot_honour("the host " + host.name,
                          "plm isolated and -launcher fork start ranks on this host alone");
        }
    }
    if (!line.skips_local_host || !hosts.empty()) return;
    if (!environment.has("SLURM_JOB_ID")) throw Error("the line leaves this host out, but names no other");
    if (const auto own = environment.get("SLURMD_NODENAME")) options.start.excluded.push_back(*own);
}

}  // namespace

std::vector<Host> hosts_in_file(MpirunLine& line, const std::string& path, bool may_be_empty) {
    HostFile file = parse_host_file(line.sources.text_of(path, "host file"), path, may_be_empty);
    line.is_hydras |= file.has_hydras_syntax;
    line.is_open_mpis |= file.has_open_mpis;
    return std::move(file.hosts);
}

// If there is both a list and a file, the list chooses from the file, and its own slots count.
void close_hosts_of_app(MpirunLine& line) {
    const std::vector<Host> file = std::exchange(line.file_hosts, {});
    if (line.app.hosts.empty()) return void(line.app.hosts = file);
    for (Host& host : line.app.hosts) {
        const auto listed = std::ranges::find(file, host.name, &Host::name);
        if (listed != file.end()) {
            host = {host.name, host.slots, host.user.empty() ? listed->user : host.user, listed->most_slots,
                    listed->port};
        } else if (!file.empty()) {
            throw Error(fmt::format("{} is in the host list, but not in the host file", host.name));
        }
    }
}

// Hosts belong to their own app. But if only the first app has any, they are those of the whole job.
void choose_hosts(MpirunLine& line) {
    Options& options = line.options;
    std::vector<Host>& hosts = options.layout.hosts;
    const auto has_hosts = [](const App& app) { return !app.hosts.empty(); };
    if (std::none_of(options.apps.begin() + 1, options.apps.end(), has_hosts)) {
        hosts = std::exchange(options.apps[0].hosts, {});
        line.first_app_has_hosts = !hosts.empty();
        if (hosts.empty() && !line.stays_local) hosts = default_hosts(line);
    } else if (!std::ranges::all_of(options.apps, has_hosts) &&
               !line.sources.environment.has("SLURM_JOB_ID")) {
        if (!line.stays_local && !line.ignores_scheduler) hosts = scheduled_hosts(line);
        if (hosts.empty()) hosts = distinct_hosts(options.apps, {});
    }
    if (!line.rank_file.empty()) hosts = read_rank_file(line, distinct_hosts({App()}, hosts));
    if (!line.rank_file.empty() || line.is_sequential) check_one_entry_per_rank(line);
    apply_limits(line);
}

}  // namespace rankrun::launcher
