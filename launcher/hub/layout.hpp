// Which launcher runs which ranks: a pure function of what each has to offer.
#pragma once

#include <optional>

#include "job/orders.hpp"

namespace rankrun::launcher {

/// Ranks are numbered in blocks, in the offers' order. `total` is spread by what each wants, else by GPU
/// count, else by tasks; a launcher may then get none. If `apps` differ in GPUs, it is those that are spread,
/// and an offer's slots are single GPUs. Throws Error past the limits on ranks.
Layout lay_out(const std::vector<Offer>& offers, std::optional<int> total, const std::vector<App>& apps = {});

/// With so many ranks for each offer, in blocks.
Layout assign_ranks(const std::vector<Offer>& offers, const std::vector<int>& counts);

/// For a layout that was given no total: says if it has a rank for each GPU where Slurm was asked for another
/// number of tasks, and not just one a node. Else "".
std::string task_count_notice(const std::vector<Offer>& offers, const Layout& layout);

/// What all launchers need to know of the hosts' interfaces; nothing if there is one host.
PeerNetworks compare_networks(const std::vector<Offer>& offers);

}  // namespace rankrun::launcher
