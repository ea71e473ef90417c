// Turns --map-by, --rank-by and --bind-to into a Mapping.
//
// Open MPI 4, Open MPI 5 and Hydra can map the same command line differently. Where they do, the line's own
// flags decide whose rules apply. Failing that, the MPI library that the program links decides. The default
// is Open MPI 5's rules.
#include <fmt/core.h>
#include <algorithm>
#include <cctype>

#include "cli/mpirun/line.hpp"
#include "cli/mpirun/linked_mpi.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

std::vector<std::string> parts_of(std::string text) {
    std::transform(text.begin(), text.end(), text.begin(),
                   [](unsigned char letter) { return letter == ',' ? ':' : std::tolower(letter); });
    std::vector<std::string> parts = os::split(text, ':');
    if (text.empty() || text.starts_with(':')) parts.insert(parts.begin(), "");
    return parts;
}

[[noreturn]] void refuse(const char* option, const std::string& word, const char* takes) {
    throw Error(fmt::format("{} {} cannot be honoured; it takes {}", option, word, takes));
}

Level level_named(const char* option, const std::string& word) {
    if (word == "node" || word == "board") return Level::node;
    if (word == "socket" || word == "package") return Level::package;
    if (word == "numa") return Level::numa;
    if (word == "core") return Level::core;
    if (word == "hwthread") return Level::hwthread;
    refuse(option, word, "package, numa, core and hwthread as parts of a node");
}

// Returns whether --map-by names a part of the node. Ranks are then bound to that part by default.
bool read_map_by(MpirunLine& line) {
    Mapping& rules = line.options.layout.mapping;
    const std::vector<std::string> parts = parts_of(line.map_by);
    auto next = parts.begin() + 1;
    if (parts[0] == "ppr") {
        if (parts.size() < 3) refuse("--map-by", line.map_by, "ppr:N:PART");
        rules.per_part = parse_count("--map-by ppr", parts[1], 1, kMaxRanksPerLauncher);
        rules.across = level_named("--map-by", parts[2]);
        next += 2;
    } else if (parts[0] == "node") {
        rules.scheme = Mapping::Scheme::by_node;
    } else if (!parts[0].empty() && parts[0] != "slot") {
        rules.across = level_named("--map-by", parts[0]);
    }
    for (; next != parts.end(); ++next) {
        if (next->starts_with("pe=")) {
            rules.cpus = parse_count("--map-by PE", next->substr(3), 1, kMaxCoresPerRank);
        } else if (*next == "oversubscribe") {
            line.oversubscribes = true;
        } else if (*next == "nooversubscribe") {
            rules.refuses_oversubscription = true;
        } else if (*next == "hwtcpus" || *next == "corecpus") {
            rules.hwthreads = *next == "hwtcpus";
        } else {
            refuse("--map-by", *next, "PE=N, OVERSUBSCRIBE, NOOVERSUBSCRIBE and HWTCPUS after a colon");
        }
    }
    line.is_open_mpis |= parts.size() > 1 || parts[0] == "slot" || parts[0] == "node";
    return rules.across != Level::node;
}

void read_bind_to(MpirunLine& line, bool maps_to_part) {
    Mapping& rules = line.options.layout.mapping;
    const std::vector<std::string> parts = parts_of(line.bind_to);
    for (auto next = parts.begin() + 1; next != parts.end(); ++next) {
        if (os::parse_integer(*next) && (parts[0] == "core" || parts[0] == "hwthread")) {  // Hydra's core:4
            rules.cpus = parse_count("-bind-to", *next, 1, kMaxCoresPerRank);
        } else if (!os::matches(*next, {"overload*", "if-supported", "report"})) {
            refuse("--bind-to", line.bind_to, "overload-allowed, if-supported and report after a colon");
        }
        rules.reports |= *next == "report";
    }
    if (parts[0] == "none") {
        line.options.placement.bind_to = {"none"};
    } else if (!parts[0].empty()) {
        rules.bind = level_named("--bind-to", parts[0]);
    } else if (rules.cpus > 0 || (rules.hwthreads && line.map_by.empty())) {
        rules.bind = rules.hwthreads ? Level::hwthread : Level::core;
    } else if (maps_to_part) {
        rules.bind = rules.across;
    }
}

void read_rank_by(MpirunLine& line) {
    Mapping& rules = line.options.layout.mapping;
    const std::string word = parts_of(line.rank_by)[0];
    if (word == "slot" || word == "node") {
        rules.numbers_by_node = word == "node";
    } else if (!word.empty()) {
        rules.fills = word == "fill" || level_named("--rank-by", word) > rules.across;
        rules.numbers_by_node = false;
    }
}

long long total_of(const std::vector<App>& apps) {
    long long total = 0;
    for (const App& app : apps) total += app.size;
    return total;
}

// Returns whether the job has more ranks than slots. Open MPI would refuse such a job, so the command line
// must be meant for Hydra.
bool lacks_slots(const Options& options) {
    long long slots = 0;
    for (const Host& host : options.layout.hosts) slots += host.slots > 0 ? host.slots : kMaxRanks;
    return !options.layout.hosts.empty() && total_of(options.apps) > slots;
}

}  // namespace

void resolve_mapping(MpirunLine& line, const os::Environment& environment) {
    Options& options = line.options;
    Mapping& rules = options.layout.mapping;
    const bool maps_to_part = read_map_by(line);
    read_bind_to(line, maps_to_part);

    // Inspecting the program takes a few milliseconds, so do it only if the three launchers' rules may
    // differ.
    const bool chooses_hosts = options.layout.hosts.size() > 1 || environment.has("SLURM_JOB_ID");
    const bool hydra = line.is_hydras && !line.is_open_mpis,
               undecided = !line.is_hydras && !line.is_open_mpis;
    const bool matters =
        (undecided && (chooses_hosts || total_of(options.apps) == 0)) || (!hydra && rules.bind);
    const MpiKind linked = matters ? linked_mpi(options.apps.front().command, environment) : MpiKind::unknown;
    if (hydra || line.ranks_per_entry > 0 ||
        (undecided && (linked == MpiKind::mpich || (lacks_slots(options) && !line.oversubscribes)))) {
        rules.scheme = Mapping::Scheme::by_list;
        rules.each_entry = line.ranks_per_entry;
        if (rules.bind && !maps_to_part) rules.across = *rules.bind;
        return;
    }
    options.output.buffering = Buffering::lines_if_possible;
    const bool older = linked == MpiKind::open_mpi_4;
    if (rules.bind && line.map_by.empty())
        rules.across = !older || rules.cpus > 0 ? *rules.bind
                       : total_of(options.apps) == 1 || total_of(options.apps) == 2
                           ? std::max(*rules.bind, Level::core)
                           : Level::numa;
    rules.fills = !older || rules.per_part > 0;
    read_rank_by(line);
}

}  // namespace rankrun::launcher
