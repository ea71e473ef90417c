// Turns the number of ranks on each launcher into a layout. Launchers on one host split the GPUs and the
// cores that they have in common.
#pragma once

#include "job/events.hpp"

namespace rankrun::launcher {

/// Gives `counts[i]` consecutive ranks to the launcher of `offers[i]`. Throws Error if they are too many.
Layout assign_ranks(const std::vector<Offer>& offers, const std::vector<int>& counts);

/// Indices into a list of offers.
using OfferGroup = std::vector<std::size_t>;
/// Groups the launchers that have the same GPUs on the same host, in order of first appearance.
std::vector<OfferGroup> group_by_gpus(const std::vector<Offer>& offers);

}  // namespace rankrun::launcher
