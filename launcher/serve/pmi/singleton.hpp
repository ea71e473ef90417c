// An MPICH program that was started without a launcher runs "mpiexec -pmi_args PORT ..." when it first
// spawns, and waits for that launcher at PORT. rankrun then runs a job of one rank, which is this bridge: it
// stands in for the program, and passes PMI messages between the program and rankrun's server.
#pragma once

#include <string>

namespace rankrun::launcher {

constexpr const char* kSingletonFlag = "--pmi-singleton";

/// Returns once the program has closed its connection.
int bridge_singleton(const std::string& port);

}  // namespace rankrun::launcher
