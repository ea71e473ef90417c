// Tells which Slurm job and step some other process belongs to.
#pragma once

#include "inspect/rank_search.hpp"

namespace rankrun::launcher {

extern const RankVariables kOfSlurmTasks;

struct SlurmPlace {
    std::string job, step;  ///< empty outside Slurm
    int nodes = 0;          ///< of the step; 0 if unknown
    bool is_batch_script = false;
    bool is_shell = false;            ///< its step is an interactive shell
    bool is_on_another_node = false;  ///< its node is itself a container on this host

    static SlurmPlace of(const FoundRank& rank);
};

}  // namespace rankrun::launcher
