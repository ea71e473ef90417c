// UCX addresses that stay with their owners' PMIx servers until a peer asks for one.
#pragma once

#include <functional>
#include <string>

#include "rankrun/bootstrap.hpp"

namespace rankrun::comm {

/// Throws if it cannot be had.
using AddressOf = std::function<std::string(int peer)>;

/// Collective, with the pmix backend. Call it after the last fence that collects data, which would send the
/// address everywhere.
AddressOf deposit_address(const std::string& own, const bootstrap::Options& options);

}  // namespace rankrun::comm
