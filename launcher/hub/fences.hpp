// Gathers the launchers' shares of each fence. Fences over the same ranks complete in the order they began.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "job/orders.hpp"

namespace rankrun::launcher {

class Fences {
public:
    struct Complete {
        std::vector<int> launchers;
        Fence fence;
    };

    std::optional<Complete> add(const Layout& layout, int launcher, Fence share);

private:
    using Shares = std::map<int, std::deque<std::vector<std::string>>>;  // by launcher
    std::map<std::pair<Protocol, std::vector<int>>, Shares> open_;
};

}  // namespace rankrun::launcher
