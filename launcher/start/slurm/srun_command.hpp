// Builds the srun command that rankrun runs inside an allocation. It starts one launcher on each node, with
// all of the CPUs and GPUs that the job holds there.
#pragma once

#include "job/spec.hpp"
#include "start/slurm/node_choice.hpp"

namespace rankrun::launcher {

/// The step that is to run the launchers.
struct StepRequest {
    SlurmJob allocation;
    std::vector<StepPart> step;
    int launchers = 0;
    bool overlap = false;  ///< another step holds the allocation's CPUs
};

struct SrunCommand {
    std::vector<std::string> argv;
    os::Environment environment;
    std::string step;        ///< the step's name, by which rankrun finds it in squeue
    bool is_framed = false;  ///< its output must go through a StepOutput
};

/// Builds the command, after a trial run of srun that shows which of its plugins work. `step` is the step's
/// name, unless the user gave one.
SrunCommand srun_command(const JobSpec& spec, const StepRequest& request, const os::Environment& inherited,
                         const std::string& step);

}  // namespace rankrun::launcher
