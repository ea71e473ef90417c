// Which launcher runs which ranks: a pure function of what each has to offer.
#pragma once

#include <optional>

#include "link/messages.hpp"

namespace rankrun::launcher {

/// Ranks are numbered in blocks, in the offers' order. `total` is spread by GPU count, else evenly; a
/// launcher may then get none. Throws Error past the limits on ranks.
Layout lay_out(const std::vector<Offer>& offers, std::optional<int> total);

/// The seat that holds a rank, or null.
const Seat* seat_of_rank(const Layout& layout, int rank);

}  // namespace rankrun::launcher
