// The srun that rankrun starts inside an allocation: one launcher a node, with all of the job's CPUs and
// GPUs.
#pragma once

#include "context/context.hpp"

namespace rankrun::launcher {

struct SrunCommand {
    std::vector<std::string> words;
    os::Environment environment;
};

/// `step` is the step's name, by which it is found again. Asks srun whether it has PMIx.
SrunCommand srun_command(const Options& options, const Context& context, const os::Environment& inherited,
                         const std::string& step);

/// The words as a shell would need them; for showing only.
std::string quoted(const std::vector<std::string>& words);

}  // namespace rankrun::launcher
