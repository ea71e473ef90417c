// Decides which launcher runs which ranks, as a pure function of the launchers' offers.
#pragma once

#include <optional>

#include "job/assignment.hpp"
#include "job/orders.hpp"

namespace rankrun::launcher {

/// Gives each launcher a contiguous block of ranks, in the order of the offers. `total` is divided in
/// proportion to the ranks that each launcher wants, or else to its GPUs, or else to its Slurm tasks, so a
/// launcher may get no ranks. If the `apps` need different numbers of GPUs per rank, the GPUs are divided
/// instead of the ranks, and each GPU slot of an offer is a single GPU. Throws Error if a launcher or the job
/// would exceed its limit on ranks.
Layout lay_out(const std::vector<Offer>& offers, std::optional<int> total, const std::vector<App>& apps = {});

/// Throws Error if ranks would share GPUs only because a sidecar takes one that its line did not ask for.
void refuse_crowding_sidecar(const std::vector<Offer>& offers, const std::vector<App>& apps);

/// For a layout that was made without a total, and so has one rank per GPU: returns a notice if Slurm was
/// asked for a different number of tasks, unless that was one task per node. Otherwise returns "".
std::string task_count_notice(const std::vector<Offer>& offers, const Layout& layout);

/// Returns what all launchers need to know about the hosts' network interfaces. The result is empty if there
/// is only one host.
PeerNetworks compare_networks(const std::vector<Offer>& offers);

}  // namespace rankrun::launcher
