// The variables that keep the ranks' libraries off interfaces which lead nowhere.
#pragma once

#include "link/networks.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Adds to `defaults` for UCX, Open MPI, libfabric, gloo and NCCL. It leaves out each for which `user`, or
/// one of that library's own files, has chosen interfaces; and all if there is no dead end.
void keep_off_dead_ends(os::Environment& defaults, const Networks& networks, const os::Environment& user);

}  // namespace rankrun::launcher
