// Which launcher runs which ranks, by the rules of the command line that asked: a pure function of the
// offers.
#pragma once

#include "job/options.hpp"
#include "job/orders.hpp"

namespace rankrun::launcher {

/// Throws Error if the job cannot be laid out.
Layout lay_out_job(const HubOptions& options, std::vector<Offer> offers);

/// The last --spare-nodes of the launchers get no seat.
Layout lay_out_without_spares(const HubOptions& options, std::vector<Offer> offers);

}  // namespace rankrun::launcher
