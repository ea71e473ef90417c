// A job's world is the ranks that count in WORLD_SIZE, MPI_COMM_WORLD and the fences. It is all of them,
// except for the services that follow the last other app. Those are sidecars, such as a monitor, which would
// never join.
#pragma once

#include "job/app.hpp"
#include "job/orders.hpp"

namespace rankrun::launcher {

/// Returns how many of a job's `ranks` are in its world. The others have the highest numbers.
int world_size(const std::vector<App>& apps, int ranks);

/// A launch as the ranks of its world see it. The arguments must outlive this object.
class World {
public:
    World(const std::vector<App>& apps, const Launch& launch, const NodeAssignment& node);

    bool holds(int rank) const { return rank < launch().layout.ranks; }
    const Launch& launch() const { return part_ ? part_->launch : launch_; }
    const NodeAssignment& node() const { return part_ ? part_->node : node_; }
    /// A sidecar sees the whole job instead.
    const Launch& launch_for(int rank) const { return holds(rank) ? launch() : launch_; }
    const NodeAssignment& node_for(int rank) const { return holds(rank) ? node() : node_; }

private:
    struct Part {
        Launch launch;
        NodeAssignment node;
    };

    const Launch& launch_;
    const NodeAssignment& node_;
    std::optional<Part> part_;  // set only if the job has sidecars
};

}  // namespace rankrun::launcher
