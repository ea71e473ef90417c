// What a rankrun that starts srun tells the launchers: what the allocation holds on each node, as their one
// argument, and the job, in their environment. A command line is there for every user to read.
#pragma once

#include "job/spec.hpp"
#include "start/slurm/job.hpp"

namespace rankrun::launcher {

/// `part` holds all of the nodes that the launchers may land on.
std::string relayed_argument(const JobPart& part);

/// If `arguments` is one from relayed_argument(), returns the request for the node `name`.
std::optional<HeldNode> read_relayed(const std::vector<std::string>& arguments, const std::string& name);

std::string to_hex(std::string_view bytes);
/// Empty if the text is something else.
std::string from_hex(std::string_view text);

/// Throws Error if the job is too large for an environment.
void put_relayed_spec(os::Environment& environment, const JobSpec& spec);
JobSpec take_relayed_spec(os::Environment& environment);

}  // namespace rankrun::launcher
