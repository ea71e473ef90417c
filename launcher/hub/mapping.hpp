// Decides which launcher runs which ranks, following the mapping rules of the command line that started the
// job. The result is a pure function of the options and the offers.
#pragma once

#include "job/options.hpp"
#include "job/orders.hpp"

namespace rankrun::launcher {

/// Throws Error if the job cannot be laid out.
Layout lay_out_job(const HubOptions& options, std::vector<Offer> offers);

/// Like lay_out_job(), but the last --spare-nodes launchers get no node assignment.
Layout lay_out_without_spares(const HubOptions& options, std::vector<Offer> offers);

}  // namespace rankrun::launcher
