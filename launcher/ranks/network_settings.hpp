// Chooses the variables that keep the ranks' libraries off unusable network interfaces.
#pragma once

#include "link/networks.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns the variables for UCX, Open MPI, libfabric, gloo and NCCL. A library gets none if its own
/// configuration files choose its interfaces. The result is empty if every interface is usable.
os::Environment::Map interface_settings(const Networks& networks, const os::Environment& user);

}  // namespace rankrun::launcher
