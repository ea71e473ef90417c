// Takes NVLink cliques into account. The GPUs of one clique, such as a GB200 NVL72 rack, have NVLink to each
// other across nodes. Programs expect neighbouring ranks to be the best connected, and so a clique's ranks
// should be consecutive.
#pragma once

#include "job/events.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

/// Sorts the offers by clique, in the order in which the cliques first appear. It leaves them alone unless
/// the order was only Slurm's, and not the user's.
void group_by_clique(std::vector<Offer>& offers, const HubOptions& options);

/// Returns a notice if nodes of one clique cannot use the NVLink between them, and otherwise "".
std::string imex_notice(const std::vector<Offer>& offers);

}  // namespace rankrun::launcher
