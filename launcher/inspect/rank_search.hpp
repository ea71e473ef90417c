// Finds the ranks among some processes, whoever started them.
//
// Every launcher tells its ranks their numbers through the environment. A process is where a rank begins if
// those variables differ from its ancestors'. If another rank begins below it, it is only a launcher, as
// torchrun is under srun. Two launchers set no rank variable, and are recognised by other means: Lightning,
// whose rank 0 starts its neighbours, and torch.multiprocessing.spawn.
#pragma once

#include "inspect/rank_processes.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// The variables of one kind of launcher. "" stands for one that it does not set.
struct RankVariables {
    const char *rank, *size, *local_size;
    const char* job;    ///< the same for all ranks of one job
    const char* other;  ///< one more that tells a rank from the launcher that started it
};

struct FoundRank {
    ProcessTree tree;
    const RankVariables* variables = nullptr;  ///< null if the launcher sets none
    os::Environment environment;
    int rank = 0, size = 0, local_size = 0;  ///< a size is 0 if it is unknown
    /// Together with the size and the Slurm job, this is the same for the ranks of one job on all hosts.
    std::string job;

    /// Returns the id of the job if rankrun has started this rank, and otherwise "".
    std::string rankrun_job() const;
};

/// Returns the ranks among `processes`, in which parents come before their children. `scheduler` names the
/// variables of a scheduler's tasks.
std::vector<FoundRank> find_ranks(const ProcessTree& processes, const RankVariables* scheduler = nullptr);

/// Replaces each of rankrun's ranks that runs a launcher with the ranks of that launcher.
std::vector<RankProcesses> with_inner_ranks(std::vector<RankProcesses> ranks, const std::string& job_id);

}  // namespace rankrun::launcher
