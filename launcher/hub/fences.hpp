// Collects each launcher's contribution to a fence, and combines them once all have arrived. Fences with the
// same key complete in the order in which they began.
#pragma once

#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "job/orders.hpp"

namespace rankrun::launcher {

/// Each job's layout, indexed by job number.
using Layouts = std::map<int, Layout>;

class Fences {
public:
    struct Complete {
        std::vector<int> launchers;
        Fence fence;
    };

    /// Only the first `world` ranks of job 0 take part in its fences.
    explicit Fences(int world = std::numeric_limits<int>::max()) : world_(world) {}

    std::optional<Complete> add(const Layouts& layouts, int launcher, Fence share);
    /// Returns whether any open fence is still waiting for this launcher's contribution.
    bool wait_for(int launcher) const;

private:
    struct Open {
        std::set<int> launchers;
        std::map<int, std::deque<std::vector<std::string>>> shares;  // indexed by launcher
    };
    int world_;
    std::map<Fence::Key, Open> open_;
    std::uint32_t completed_ = 0;
};

}  // namespace rankrun::launcher
