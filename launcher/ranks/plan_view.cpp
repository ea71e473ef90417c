#include "ranks/plan_view.hpp"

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

std::string plan_table(const placement::Plan& plan, const PlanNumbering& numbering,
                       const std::vector<launcher::App>& apps) {
    std::vector<Row> rows{{"RANK", "NODE", "LOCAL", "GPUS", "PCI", "CORES", "CPUS", "NUMA", "NICS", "NOTES"}};
    if (apps.size() > 1) rows[0].emplace_back("PROGRAM");
    int offset = 0;
    for (const placement::RankPlan& rank : plan.ranks) {
        std::vector<std::string> gpus, addresses;
        for (const placement::PlannedGpu& gpu : rank.gpus) {
            gpus.push_back(gpu.index && !gpu.name.starts_with("MIG-") ? std::to_string(*gpu.index)
                                                                      : gpu.name);
            if (!gpu.pci.empty()) addresses.push_back(gpu.pci);
        }
        rows.push_back({std::to_string(numbering.first_rank + offset), std::to_string(numbering.node_rank),
                        std::to_string(numbering.first_local_rank + offset), joined(gpus), joined(addresses),
                        rank.cores > 0 ? std::to_string(rank.cores) : "", rank.cpus.text(), rank.numa.text(),
                        joined(rank.nics), notes_on(rank)});
        if (apps.size() > 1)
            rows.back().push_back(apps[launcher::app_of(apps, numbering.first_rank + offset)].command.at(0));
        ++offset;
    }
    return aligned(rows);
}

std::string plan_json(const placement::Plan& plan, const PlanNumbering& numbering,
                      const std::vector<launcher::App>& apps,
                      const std::vector<std::map<std::string, std::string>>& environments) {
    Json ranks = Json::array();
    int offset = 0;
    for (const placement::RankPlan& rank : plan.ranks) {
        const std::size_t app = launcher::app_of(apps, numbering.first_rank + offset);
        Json gpus = Json::array();
        for (const placement::PlannedGpu& gpu : rank.gpus) {
            gpus.push_back(
                {{"index", or_null(gpu.index)}, {"pci", or_null(gpu.pci)}, {"uuid", or_null(gpu.uuid)}});
        }
        ranks.push_back({{"rank", numbering.first_rank + offset},
                         {"node_rank", numbering.node_rank},
                         {"local_rank", numbering.first_local_rank + offset},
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
                         {"app", app},
                         {"command", apps[app].command},
                         {"env", environments.at(offset)}});
        ++offset;
    }
    return json_line({{"version", 1}, {"ranks", std::move(ranks)}});
}

}  // namespace rankrun::info
