// The srun that rankrun starts inside an allocation: one launcher a node, with all of the CPUs and GPUs that
// the job holds there.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

struct SrunCommand {
    std::vector<std::string> words;
    os::Environment environment;
    std::string step;        ///< its name, by which it is found again
    bool is_framed = false;  ///< its output must go through a StepOutput
};

/// Tries srun first, to learn which of its plugins work. `step` is the name to use unless the user gave one.
SrunCommand srun_command(const JobSpec& spec, const Context& context, const os::Environment& inherited,
                         const std::string& step);

/// The words as a shell would need them; for showing only.
std::string quoted(const std::vector<std::string>& words);

}  // namespace rankrun::launcher
