#include "ranks/plan_view.hpp"

#include <algorithm>

#include "io/table.hpp"
#include "ranks/json_values.hpp"

namespace rankrun::info {
namespace {

const char* memory_policy_name(placement::MemoryPolicy policy) {
    if (policy == placement::MemoryPolicy::inherit) return "inherit";
    return policy == placement::MemoryPolicy::bind ? "bind" : "preferred";
}

std::string notes_on(const placement::RankPlan& rank) {
    std::vector<std::string> notes;
    if (rank.remote) notes.emplace_back("remote");
    if (!rank.own_cores && rank.cores > 0) notes.emplace_back("shared cores");
    if (!rank.bind_cpus && rank.cores > 0) notes.emplace_back("unbound");
    if (rank.memory == placement::MemoryPolicy::bind) notes.emplace_back("memory bound");
    return joined(notes, ", ");
}

}  // namespace

std::vector<PlannedRank> ranks_of(const placement::Plan& plan, const launcher::Seat& seat) {
    std::vector<PlannedRank> ranks;
    for (int index = 0; index < seat.ranks; ++index) {
        ranks.push_back({seat.rank_at(index), seat.node_rank, seat.first_local + index, seat.host,
                         plan.ranks.at(static_cast<std::size_t>(index))});
    }
    return ranks;
}

std::string plan_table(const std::vector<PlannedRank>& ranks, const std::vector<launcher::App>& apps) {
    const bool names_hosts = std::any_of(ranks.begin(), ranks.end(),
                                         [&](const PlannedRank& each) { return each.host != ranks[0].host; });
    std::vector<Row> rows{{"RANK", "NODE", "LOCAL", "GPUS", "PCI", "CORES", "CPUS", "NUMA", "NICS", "NOTES"}};
    if (names_hosts) rows[0].emplace_back("HOST");
    if (apps.size() > 1) rows[0].emplace_back("PROGRAM");
    for (const PlannedRank& each : ranks) {
        const placement::RankPlan& rank = each.plan;
        std::vector<std::string> gpus, addresses;
        for (const placement::PlannedGpu& gpu : rank.gpus) {
            gpus.push_back(gpu.index && !gpu.name.starts_with("MIG-") ? std::to_string(*gpu.index)
                                                                      : gpu.name);
            if (!gpu.pci.empty()) addresses.push_back(gpu.pci);
        }
        rows.push_back({std::to_string(each.rank), std::to_string(each.node_rank),
                        std::to_string(each.local_rank), joined(gpus), joined(addresses),
                        rank.cores > 0 ? std::to_string(rank.cores) : "", rank.cpus.text(), rank.numa.text(),
                        joined(rank.nics), notes_on(rank)});
        if (names_hosts) rows.back().push_back(each.host);
        if (apps.size() > 1) rows.back().push_back(apps[launcher::app_of(apps, each.rank)].command.at(0));
    }
    return aligned(rows);
}

std::string plan_json(const std::vector<PlannedRank>& planned, const std::vector<launcher::App>& apps) {
    Json ranks = Json::array();
    for (const PlannedRank& each : planned) {
        const placement::RankPlan& rank = each.plan;
        const std::size_t app = launcher::app_of(apps, each.rank);
        Json gpus = Json::array();
        for (const placement::PlannedGpu& gpu : rank.gpus) {
            gpus.push_back(
                {{"index", or_null(gpu.index)}, {"pci", or_null(gpu.pci)}, {"uuid", or_null(gpu.uuid)}});
        }
        ranks.push_back({{"rank", each.rank},
                         {"node_rank", each.node_rank},
                         {"local_rank", each.local_rank},
                         {"gpus", std::move(gpus)},
                         {"cpus", or_null(rank.cpus.text())},
                         {"numa", or_null(rank.numa)},
                         {"nics", rank.nics},
                         {"cores", rank.cores > 0 ? Json(rank.cores) : Json()},
                         {"own_cores", rank.own_cores},
                         {"remote", rank.remote},
                         {"cpus_bound", rank.bind_cpus},
                         {"memory_policy", memory_policy_name(rank.memory)},
                         {"ring_position", rank.ring_position},
                         {"host", each.host},
                         {"app", app},
                         {"command", apps[app].command},
                         {"env", each.variables}});
    }
    return json_line({{"version", 1}, {"ranks", std::move(ranks)}});
}

}  // namespace rankrun::info
