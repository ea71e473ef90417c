// Passes open descriptors to another process over a Unix socket, in batches of up to four.
#pragma once

#include <vector>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// Never blocks. Returns false, with the reason in errno, if the batch was not sent.
bool send_descriptors(int socket, const std::vector<int>& descriptors);

/// Returns the next batch, or an empty list if none has arrived. Never blocks.
std::vector<os::UniqueFd> receive_descriptors(int socket);

}  // namespace rankrun::launcher
