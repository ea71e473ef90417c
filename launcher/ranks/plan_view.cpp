#include "ranks/plan_view.hpp"

#include <algorithm>

#include "io/table.hpp"
#include "os/text.hpp"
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
    return os::join(notes, ", ");
}

Row cells_of(const launcher::NodeAssignment& node, int index, const placement::RankPlan& rank) {
    std::vector<std::string> gpus, addresses;
    for (const placement::PlannedGpu& gpu : rank.gpus) {
        gpus.push_back(gpu.index && !gpu.name.starts_with("MIG-") ? std::to_string(*gpu.index) : gpu.name);
        if (!gpu.pci.empty()) addresses.push_back(gpu.pci);
    }
    return {std::to_string(node.rank_at(index)),
            std::to_string(node.node_rank),
            std::to_string(node.first_local + index),
            os::join(gpus, ","),
            os::join(addresses, ","),
            rank.cores > 0 ? std::to_string(rank.cores) : "",
            rank.cpus.text(),
            rank.numa.text(),
            os::join(rank.nics, ","),
            notes_on(rank)};
}

Json json_of(const launcher::NodeAssignment& node, int index, const placement::RankPlan& rank,
             const RankCommand& command) {
    Json gpus = Json::array();
    for (const placement::PlannedGpu& gpu : rank.gpus)
        gpus.push_back(
            {{"index", or_null(gpu.index)}, {"pci", or_null(gpu.pci)}, {"uuid", or_null(gpu.uuid)}});
    return {{"rank", node.rank_at(index)},
            {"node_rank", node.node_rank},
            {"local_rank", node.first_local + index},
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
            {"host", node.host},
            {"app", command.app},
            {"command", command.argv},
            {"env", command.variables}};
}

}  // namespace

PlannedRank planned_rank(const launcher::NodeAssignment& node, int index, const placement::RankPlan& plan,
                         const RankCommand& command) {
    return {node.rank_at(index), node.host, command.program, cells_of(node, index, plan),
            json_line(json_of(node, index, plan, command))};
}

std::string plan_table(const std::vector<PlannedRank>& ranks) {
    const bool names_hosts =
        std::ranges::any_of(ranks, [&](const PlannedRank& each) { return each.host != ranks[0].host; });
    const bool names_programs = !ranks.empty() && !ranks[0].program.empty();
    std::vector<Row> rows{{"RANK", "NODE", "LOCAL", "GPUS", "PCI", "CORES", "CPUS", "NUMA", "NICS", "NOTES"}};
    if (names_hosts) rows[0].emplace_back("HOST");
    if (names_programs) rows[0].emplace_back("PROGRAM");
    for (const PlannedRank& each : ranks) {
        rows.push_back(each.cells);
        if (names_hosts) rows.back().push_back(each.host);
        if (names_programs) rows.back().push_back(each.program);
    }
    return aligned(rows);
}

std::string plan_json(const std::vector<PlannedRank>& ranks, const std::string& note,
                      const std::vector<std::string>& srun) {
    Json plan{{"version", 1}, {"ranks", Json::array()}};
    for (const PlannedRank& each : ranks) plan["ranks"].push_back(Json::parse(each.json));
    if (!note.empty()) plan["notes"] = Json::array({note});
    if (!srun.empty()) plan["srun"] = srun;
    return json_line(plan);
}

}  // namespace rankrun::info
