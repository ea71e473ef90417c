// The two ends of the env backend. Each returns once the whole job has entered the store.
#pragma once

#include <memory>

#include "choice.hpp"
#include "transport.hpp"

namespace rankrun::bootstrap::store {

/// Rank 0's end. It listens on `bound`, which is numeric or, for all addresses, has an empty host.
std::unique_ptr<Transport> serve(const os::Endpoint& bound, const Choice& choice, const Options& options);

/// Everyone else's end. It tries the numeric `hosts` in turn until rank 0 is there.
std::unique_ptr<Transport> dial(const std::vector<std::string>& hosts, const Choice& choice,
                                const Options& options);

}  // namespace rankrun::bootstrap::store
