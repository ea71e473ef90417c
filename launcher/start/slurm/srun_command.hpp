// The srun that rankrun starts inside an allocation: one launcher a node, with all of the CPUs and GPUs that
// the job holds there.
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
    std::string step;        ///< its name, by which it is found again
    bool is_framed = false;  ///< its output must go through a StepOutput
};

/// Tries srun first, to learn which of its plugins work. `step` is the name to use unless the user gave one.
SrunCommand srun_command(const JobSpec& spec, const StepRequest& request, const os::Environment& inherited,
                         const std::string& step);

/// The words as a shell would need them; for showing only.
std::string quoted(const std::vector<std::string>& argv);

}  // namespace rankrun::launcher
