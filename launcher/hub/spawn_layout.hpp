// Decides which launchers run the ranks of a spawned job, as a pure function of their offers and their
// current load.
#pragma once

#include "job/orders.hpp"

namespace rankrun::launcher {

struct LauncherLoad {
    Offer offer;
    int ranks = 0;  ///< how many ranks the launcher is running
};

/// Assigns each rank to the launcher that is least busy for its size, among those that the app's host list
/// allows. "localhost" means the launcher `parent`. Throws Error if the ranks cannot be assigned.
Layout lay_out_spawned(const std::vector<App>& apps, std::vector<LauncherLoad> loads, int parent);

}  // namespace rankrun::launcher
