// The two things that rankrun is on a host that ssh has reached: see messages.hpp. Neither is for users to
// start.
#pragma once

namespace rankrun::launcher::ssh {

/// Talks on stdin and stdout.
[[noreturn]] void run_relay();
/// The relay starts this in the job's folder and environment. Returns the code to exit with.
int run_remote_launcher();

}  // namespace rankrun::launcher::ssh
