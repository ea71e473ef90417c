// Direct modex: each rank leaves its UCX address with its local PMIx server, and a peer fetches the address
// only when it needs it.
#pragma once

#include <functional>
#include <string>

#include "rankrun/bootstrap.hpp"

namespace rankrun::comm {

/// Fetches a peer's UCX address, and throws if that fails.
using AddressOf = std::function<std::string(int peer)>;

/// Publishes this rank's address, and returns the function that fetches a peer's. Collective; needs the pmix
/// backend. Call it after the last fence that collects data, because such a fence would send the address to
/// every node.
AddressOf deposit_address(const std::string& own, const bootstrap::Options& options);

}  // namespace rankrun::comm
