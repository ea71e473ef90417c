// Which launchers run the ranks of a spawned job: a pure function of what they have, and of what they run.
#pragma once

#include "job/orders.hpp"

namespace rankrun::launcher {

struct LauncherLoad {
    Offer offer;
    int ranks = 0;  ///< that run there now
};

/// Each rank goes to the launcher that is least busy for its size, among those that its app's hosts allow.
/// "localhost" is the host of the launcher `parent`. Throws Error if that cannot be done.
Layout lay_out_spawned(const std::vector<App>& apps, std::vector<LauncherLoad> loads, int parent);

}  // namespace rankrun::launcher
