// Opens the server or the client side of the env backend. Both return once every rank has entered the store.
#pragma once

#include <memory>

#include "choice.hpp"
#include "transport.hpp"

namespace rankrun::bootstrap::store {

/// Opens rank 0's side, which listens on `bound`. Its host is a numeric address, or empty for all addresses.
std::unique_ptr<Transport> serve(const os::Endpoint& bound, const Choice& choice, const Options& options);

/// Opens the side of any other rank. Tries the numeric addresses in `hosts` in turn until rank 0 answers.
std::unique_ptr<Transport> dial(const std::vector<std::string>& hosts, const Choice& choice,
                                const Options& options);

}  // namespace rankrun::bootstrap::store
