// The relay is the copy of rankrun-info that runs on a job's host. It sends a greeting that lists the host's
// jobs. Then it connects its stdin and stdout to the admin socket of the job that the client asks for, or
// answers through a probe if that job has no launcher of rankrun's.
#pragma once

#include <string>
#include <vector>

namespace rankrun::info {

/// `arguments` follow admin::kRelayFlag. If there is one, the relay only probes: the processes below that
/// pid, or all of the user's if it is 0.
[[noreturn]] void run_relay(const std::vector<std::string>& arguments);

}  // namespace rankrun::info
