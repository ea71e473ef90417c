#include "start/slurm/variables.hpp"

#include <algorithm>

#include "os/text.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::launcher {

void describe_ranks_to_slurm_programs(os::Environment& environment, const Layout& layout, const Seat& seat,
                                      int cpus) {
    if (!environment.has("SLURM_JOB_ID")) return;
    if (const auto name = environment.get(kJobNameVariable)) environment.set("SLURM_JOB_NAME", *name);
    environment.erase_matching({kJobNameVariable, "SLURM_EXTERNAL_LAUNCHER", "SLURM_NTASKS_PER_*",
                                "SLURM_CPU_BIND*", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK",
                                "SLURM_GTIDS"});

    std::vector<int> counts(static_cast<std::size_t>(layout.hosts));
    std::vector<std::string> nodes(counts.size()), neighbours;
    int launchers = 0;
    for (const Seat& each : layout.seats) {
        if (each.ranks == 0) continue;
        ++launchers;
        counts.at(static_cast<std::size_t>(each.node_rank)) += each.ranks;
        nodes[static_cast<std::size_t>(each.node_rank)] = each.slurm_node;
        for (int index = 0; each.node_rank == seat.node_rank && index < each.ranks; ++index)
            neighbours.push_back(std::to_string(each.rank_at(index)));
    }
    environment.set("SLURM_NNODES", layout.hosts);
    environment.set("SLURM_NODEID", seat.node_rank);
    environment.set("SLURM_TASKS_PER_NODE", compress_counts(counts));
    if (std::count(counts.begin(), counts.end(), counts[0]) == layout.hosts)
        environment.set("SLURM_NTASKS_PER_NODE", counts[0]);
    if (cpus > 0) environment.set("SLURM_CPUS_PER_TASK", cpus);
    constexpr std::size_t kMostTasksOnANode =
        512;  // Slurm's own limit; beyond it the list would bloat every rank
    if (neighbours.size() <= kMostTasksOnANode) environment.set("SLURM_GTIDS", os::join(neighbours, ","));

    if (!environment.has("SLURM_STEP_NODELIST")) return;
    environment.set("SLURM_STEP_NUM_NODES", layout.hosts);
    environment.set("SLURM_STEP_TASKS_PER_NODE", compress_counts(counts));
    if (launchers == layout.hosts && !layout.scattered) environment.set("SLURM_DISTRIBUTION", "block");
    if (!nodes[0].empty() && nodes != expand_hosts(environment.text("SLURM_STEP_NODELIST")))
        environment.set("SLURM_STEP_NODELIST", os::join(nodes, ","));
}

}  // namespace rankrun::launcher
