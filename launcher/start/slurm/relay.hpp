// What a rankrun that starts srun tells the launchers: the job's request for each node, and the user's words.
// srun splits its line at any word that is a colon, the program's too, so no word reaches it in that form.
#pragma once

#include "job/spec.hpp"
#include "start/slurm/job.hpp"

namespace rankrun::launcher {

/// The launchers' arguments. `part` holds all of the nodes that they may land on.
std::vector<std::string> relayed_arguments(const JobPart& part, const std::vector<std::string>& words);

/// If `arguments` came from relayed_arguments(), turns them back into the words and returns the request for
/// the node `name`.
std::optional<HeldNode> take_relayed(std::vector<std::string>& arguments, const std::string& name);

std::string to_hex(std::string_view bytes);
/// Empty if the text is something else.
std::string from_hex(std::string_view text);

/// For a job that has no words: it travels in the environment.
void put_relayed_spec(os::Environment& environment, const JobSpec& spec);
JobSpec take_relayed_spec(os::Environment& environment);

}  // namespace rankrun::launcher
