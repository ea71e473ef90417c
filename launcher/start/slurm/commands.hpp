// Asking Slurm's own commands.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// What the command printed; nothing if it is missing, fails, or takes over 10 s.
std::optional<std::string> ask_slurm(const std::vector<std::string>& argv, os::Environment environment);

/// The controller's record of this job, for SlurmJob::describe(); "" if it cannot be had.
std::string job_record(const os::Environment& environment);

/// One value from the controller's record of a node, such as its Gres; "" if it cannot be had.
std::string node_fact(const std::string& node, const std::string& key, const os::Environment& environment);

}  // namespace rankrun::launcher
