// Runs Slurm's commands, such as scontrol, squeue and scancel, and returns their output.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns the command's output, or nothing if the command is missing, fails, or takes over 10 s.
std::optional<std::string> ask_slurm(const std::vector<std::string>& argv, os::Environment environment);

/// Returns the Slurm controller's record of this job, for SlurmJob::describe(); "" if it is unavailable.
std::string job_record(const os::Environment& environment);

/// Returns one value, such as Gres, from the controller's record of a node; "" if it is unavailable.
std::string node_fact(const std::string& node, const std::string& key, const os::Environment& environment);

/// Returns the value of KEY=VALUE in what scontrol shows, or "".
std::string fact_in(const std::string& record, const std::string& key);

}  // namespace rankrun::launcher
