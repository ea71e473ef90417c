// The variables that keep the ranks' libraries off interfaces which lead nowhere.
#pragma once

#include "link/networks.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// The settings for UCX, Open MPI, libfabric, gloo and NCCL, by name. There are none for a library whose own
/// files choose its interfaces, and none at all if every interface is usable.
os::Environment::Map interface_settings(const Networks& networks, const os::Environment& user);

}  // namespace rankrun::launcher
