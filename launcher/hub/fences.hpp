// Gathers the launchers' shares of each fence. Fences of one key complete in the order they began.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "job/orders.hpp"

namespace rankrun::launcher {

/// By job.
using Layouts = std::map<int, Layout>;

class Fences {
public:
    struct Complete {
        std::vector<int> launchers;
        Fence fence;
    };

    std::optional<Complete> add(const Layouts& layouts, int launcher, Fence share);
    /// Whether any fence lacks that launcher's share.
    bool wait_for(int launcher) const;

private:
    struct Open {
        std::set<int> launchers;
        std::map<int, std::deque<std::vector<std::string>>> shares;  // by launcher
    };
    std::map<Fence::Key, Open> open_;
    std::uint32_t completed_ = 0;
};

}  // namespace rankrun::launcher
