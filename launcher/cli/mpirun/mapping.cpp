// Turns --map-by, --rank-by and --bind-to into a Mapping.
//
// Open MPI 4, Open MPI 5 and Hydra can map the same command line differently. Where they do, the line's own
// flags decide whose rules apply. Failing that, the MPI library that the program links decides, and then the
// mpirun that is installed. The default is Open MPI 5's rules.
#include <fmt/core.h>
#include <algorithm>
#include <cctype>
#include <rankrun/placement/id_set.hpp>

#include "cli/mpirun/line.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

using Numbering = Mapping::Numbering;

Level level_named(const std::string& option, const std::string& word) {
    if (os::matches(word, {"node", "board", "machine"})) return Level::node;
    if (word == "socket" || word == "package") return Level::package;
    if (word == "numa") return Level::numa;
    if (os::matches(word, {"l3", "l3cache", "l3ucache", "l3dcache"})) return Level::l3cache;
    if (os::matches(word, {"l2", "l2cache", "l2ucache", "l2dcache"})) return Level::l2cache;
    if (os::matches(word, {"l1", "l1cache", "l1ucache", "l1dcache"})) return Level::l1cache;
    if (word == "core") return Level::core;
    if (word == "hwthread") return Level::hwthread;
    cannot_honour(option + ' ' + word,
                  "the parts of a node are package, numa, l3cache, l2cache, l1cache, core and hwthread");
}

void read_map_qualifier(MpirunLine& line, const std::string& word) {
    Mapping& rules = line.options.layout.mapping;
    if (word.starts_with("pe=")) {
        rules.cpus = parse_count("--map-by PE", word.substr(3), 1, kMaxCoresPerRank);
    } else if (word.starts_with("pe-list=")) {
        rules.cpu_set = word.substr(word.find('=') + 1);
    } else if (word == "span") {
        if (rules.across != Level::node && rules.per_part == 0) rules.scheme = Mapping::Scheme::by_span;
    } else if (word == "ordered") {
        rules.takes_turns = true;
    } else if (word == "oversubscribe") {
        rules.oversubscribes = true;
    } else if (word == "nooversubscribe") {
        rules.refuses_oversubscription = true;
    } else if (word == "hwtcpus" || word == "corecpus") {
        rules.hwthreads = word == "hwtcpus";
    } else if (!os::matches(word, {"nolocal", "inherit", "noinherit"})) {
        cannot_honour(
            "--map-by " + word,
            "it takes PE=N, PE-LIST=, ORDERED, SPAN, NOLOCAL, HWTCPUS and OVERSUBSCRIBE after a colon");
    }
    line.is_open_mpis = true;
}

void read_map_by(MpirunLine& line) {
    Mapping& rules = line.options.layout.mapping;
    const std::vector<std::string> words = words_of(line.map_by);
    auto next = words.begin() + 1;
    if (words[0] == "ppr") {
        if (words.size() < 3) cannot_honour("--map-by " + line.map_by, "it takes ppr:N:PART");
        rules.per_part = parse_count("--map-by ppr", words[1], 1, kMaxRanksPerLauncher);
        rules.across = level_named("--map-by", words[2]);
        next += 2;
    } else if (words[0] == "node") {
        rules.scheme = Mapping::Scheme::by_node;
    } else if (words[0].starts_with("pe-list=")) {
        --next;
    } else if (!os::matches(words[0], {"", "slot", "seq", "rankfile"})) {
        rules.across = level_named("--map-by", words[0]);
        if (next != words.end() && os::parse_integer(*next))  // Hydra's core:4
            rules.across_count = parse_count("-map-by", *next++, 1, kMaxCoresPerRank);
    }
    for (; next != words.end(); ++next) read_map_qualifier(line, *next);
    line.is_open_mpis |= os::matches(words[0], {"ppr", "slot", "node"});
    line.is_hydras |= rules.across_count > 1;
}

// Reads Hydra's list for the local ranks, such as "0+2,4-7,8x2", where xN repeats an entry.
std::vector<std::string> user_cpus(const std::string& list) {
    std::vector<std::string> cpus;
    for (std::string entry : os::split(list, ',')) {
        std::ranges::replace(entry, '+', ',');
        const std::size_t times = entry.find('x');
        const int count = times == std::string::npos ? 1
                                                     : parse_count("-bind-to user:", entry.substr(times + 1),
                                                                   1, kMaxRanksPerLauncher);
        cpus.insert(cpus.end(), static_cast<std::size_t>(count),
                    placement::IdSet::parse(entry.substr(0, times)).text());
    }
    if (cpus.empty()) throw Error("-bind-to user: needs a list of CPUs");
    return cpus;
}

void read_bind_to(MpirunLine& line) {
    Mapping& rules = line.options.layout.mapping;
    const std::vector<std::string> words = words_of(line.bind_to);
    if (words[0] == "user" || words[0] == "rr") {
        if (words[0] == "user") rules.local_cpus = user_cpus(words.size() == 2 ? words[1] : "");
        rules.takes_turns = line.is_hydras = true;
        rules.bind = Level::hwthread;
        return;
    }
    for (auto next = words.begin() + 1; next != words.end(); ++next) {
        if (os::parse_integer(*next)) {  // Hydra's core:4
            rules.cpus = parse_count("-bind-to", *next, 1, kMaxCoresPerRank);
            line.is_hydras = true;
        } else if (!os::matches(*next, {"overload*", "no-overload", "if-supported", "report", "ordered"})) {
            cannot_honour("--bind-to " + line.bind_to,
                          "it takes overload-allowed, if-supported, ordered and report after a colon");
        }
        rules.reports |= *next == "report";
        rules.takes_turns |= *next == "ordered";
        rules.overloads |= next->starts_with("overload");
    }
    if (words[0] == "none") {
        line.options.placement.bind_to = {"none"};
    } else if (!os::matches(words[0], {"", "cpu-list", "cpulist"})) {
        rules.bind = level_named("--bind-to", words[0]);
    }
}

long long total_of(const std::vector<App>& apps) {
    long long total = 0;
    for (const App& app : apps) total += app.size;
    return total;
}

// Returns more than a job can have ranks if the number is not known.
long long slots_of(const Options& options) {
    long long slots = options.layout.hosts.empty() ? kMaxRanks : 0;
    for (const Host& host : options.layout.hosts) slots += host.slots > 0 ? host.slots : kMaxRanks;
    return slots;
}

Original choose_original(MpirunLine& line) {
    const Options& options = line.options;
    const Mapping& rules = options.layout.mapping;
    if ((line.is_hydras && !line.is_open_mpis) || rules.each_entry > 0) return Original::hydra;
    // Inspecting the program takes a few milliseconds, so do it only if the launchers' rules may differ.
    const bool matters = !distinct_hosts(options.apps, options.layout.hosts).empty() ||
                         line.sources.environment.has("SLURM_JOB_ID") || total_of(options.apps) == 0 ||
                         rules.bind || rules.hwthreads || !line.map_by.empty() || !rules.cpu_set.empty() ||
                         !line.contradiction.empty() ||
                         (options.apps.size() > 1 && !line.first_exports.empty());
    if (!matters) return Original::open_mpi_5;
    // Open MPI would refuse a job with more ranks than slots.
    if (!line.is_open_mpis && total_of(options.apps) > slots_of(options) && !rules.oversubscribes)
        return Original::hydra;
    const auto& installed = line.sources.installed;
    for (const auto original : {line.sources.linked(options.apps.front().command),
                                installed ? std::optional(installed->original) : std::nullopt}) {
        if (original && (original != Original::hydra || !line.is_open_mpis)) return *original;
    }
    return Original::open_mpi_5;
}

void complete_for_hydra(MpirunLine& line) {
    Mapping& rules = line.options.layout.mapping;
    rules.scheme = Mapping::Scheme::by_list;
    if (rules.bind && line.map_by.empty()) {
        rules.across = *rules.bind;
        rules.across_count = std::max(1, rules.cpus);
    }
    // Hydra joins neighbouring entries for one host, which matters under -ppn.
    std::vector<Host> joined;
    for (const Host& host : line.options.layout.hosts) {
        if (joined.empty() || joined.back().name != host.name) {
            joined.push_back(host);
        } else {
            joined.back().slots =
                std::min(std::max(joined.back().slots, 1) + std::max(host.slots, 1), kMaxRanks);
        }
    }
    line.options.layout.hosts = joined;
}

// Fills in the mapping and the binding that Open MPI derives from each other.
void complete_for_open_mpi(MpirunLine& line) {
    Mapping& rules = line.options.layout.mapping;
    const bool is_older = rules.original == Original::open_mpi_4;
    const long long total = total_of(line.options.apps);
    const bool is_small = (total > 0 ? total : slots_of(line.options)) <= 2;
    const bool has_map = !words_of(line.map_by)[0].empty() || line.is_sequential || !rules.cpu_set.empty();
    if (!rules.bind && line.options.placement.bind_to.empty()) {
        if (rules.takes_turns || rules.cpus > 0) {
            rules.bind = rules.unit();
        } else if (!rules.cpu_set.empty() || !rules.rank_slots.empty()) {
            rules.bind = rules.across;
        } else if (rules.across != Level::node && !rules.oversubscribes) {
            if (!is_older || rules.scheme != Mapping::Scheme::by_span)
                rules.bind = is_older && is_small && rules.per_part > 0 ? rules.unit() : rules.across;
        } else if (rules.hwthreads && !has_map && !rules.oversubscribes) {
            rules.bind = is_older && !is_small ? Level::numa : Level::hwthread;
        }
    }
    rules.hwthreads |= is_older && rules.bind == Level::hwthread;
    if (rules.bind && !has_map)
        rules.across = !is_older        ? *rules.bind
                       : rules.cpus > 0 ? Level::node
                       : is_small       ? rules.unit()
                                        : Level::numa;
    if (is_older) rules.cpu_set = placement::IdSet::parse(rules.cpu_set).text();  // it ignores their order
    rules.cpu_set_size = placement::IdSet::parse(rules.cpu_set).size();
    if (line.is_sequential || !rules.rank_slots.empty()) {
        rules.scheme = Mapping::Scheme::by_list;
        rules.each_entry = 1;
    }
}

void read_rank_by(MpirunLine& line) {
    Mapping& rules = line.options.layout.mapping;
    const std::vector<std::string> words = words_of(line.rank_by);
    const bool is_older = rules.original == Original::open_mpi_4;
    std::string word = words[0];
    if (word.empty() && is_older && rules.across != Level::node && rules.per_part == 0 &&
        !line.map_by.empty()) {
        rules.numbering = Numbering::by_part;
        rules.numbered_over = rules.across;
        return;
    }
    if (word.empty()) {
        word = rules.scheme == Mapping::Scheme::by_node   ? "node"
               : is_older                                 ? "slot"
               : rules.scheme == Mapping::Scheme::by_span ? "span"
                                                          : "fill";
    }
    if (word == "slot" || word == "node") {
        rules.numbering = word == "slot" ? Numbering::by_slot : Numbering::by_node;
    } else if (word == "fill" || word == "span") {
        rules.numbering = word == "fill" ? Numbering::fill : Numbering::span;
        rules.numbered_over = rules.across;
    } else {
        rules.numbered_over = level_named("--rank-by", word);
        rules.numbering = words.back() == "span"                ? Numbering::span
                          : words.back() == "fill" || !is_older ? Numbering::fill
                                                                : Numbering::by_part;
        if (rules.numbering == Numbering::span && rules.numbered_over != rules.across)
            cannot_honour("--rank-by " + line.rank_by, "with span, name the same part as in --map-by");
    }
    if (words.size() > 1 && (words.size() > 2 || !os::matches(words[1], {"span", "fill"})))
        cannot_honour("--rank-by " + line.rank_by, "it takes span or fill after a colon");
}

}  // namespace

std::vector<std::string> words_of(const std::string& value) {
    std::string text;
    for (std::size_t at = 0; at < value.size(); ++at) {
        const auto letter = static_cast<unsigned char>(value[at]);
        const bool parts = letter == ',' && std::isalpha(static_cast<unsigned char>(value[at + 1])) != 0;
        text += static_cast<char>(parts ? ':' : std::tolower(letter));
    }
    std::vector<std::string> words = os::split(text, ':');
    if (text.empty() || text.starts_with(':')) words.insert(words.begin(), "");
    return words;
}

// A file's name keeps its case, so it is cut out of the value first.
void read_host_qualifiers(MpirunLine& line) {
    std::vector<std::string> kept;
    std::string file;
    for (const std::string& word : os::split(line.map_by, ':')) {
        if (words_of(word)[0].starts_with("file=")) {
            file = word.substr(word.find('=') + 1);
        } else {
            kept.push_back(word);
        }
    }
    if (!file.empty()) line.map_by = os::join(kept, ":");
    const std::vector<std::string> words = words_of(line.map_by);
    line.skips_local_host |= std::ranges::count(words, "nolocal") > 0;
    line.is_sequential |= words[0] == "seq";
    if (words[0] == "rankfile" && !file.empty()) line.rank_file = file;
    if (words[0] == "rankfile" && line.rank_file.empty()) throw Error("--map-by rankfile needs :file=PATH");
    if (words[0] == "seq" && !file.empty()) line.options.apps[0].hosts = hosts_in_file(line, file);
    line.is_open_mpis |= line.is_sequential || !line.rank_file.empty();
}

void resolve_mapping(MpirunLine& line) {
    Options& options = line.options;
    Mapping& rules = options.layout.mapping;
    read_map_by(line);
    read_bind_to(line);
    rules.original = choose_original(line);
    if (!rules.universe && !line.is_open_mpis && !line.counts_slots_as_universe) rules.universe = -1;
    if (rules.original == Original::hydra) return complete_for_hydra(line);
    options.output.buffering = std::max(options.output.buffering, Buffering::lines_if_possible);
    options.start.keeps_login_variables = true;
    complete_for_open_mpi(line);
    read_rank_by(line);
}

}  // namespace rankrun::launcher
