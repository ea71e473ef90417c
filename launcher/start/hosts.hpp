// The hosts that a job lists, and which of them is this one.
#pragma once

#include "job/spec.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// By its name, or by one of its addresses. No name is looked up.
bool is_this_host(const std::string& name);

/// Gives this host one name in all lists, and applies --exclude and -N. Under mpirun's command line in an
/// allocation, the job's tasks become the slots. Throws Error if no host is left.
void settle_hosts(JobSpec& spec, const os::Environment& environment);

/// Each that the job or an app lists, once, in order of first mention.
std::vector<Host> distinct_hosts(const JobSpec& spec);

}  // namespace rankrun::launcher
