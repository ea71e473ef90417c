// Gives a new attempt's ranks the warning signal that came during the restart. A rank that is still starting
// would die of it, so each rank gets it only once it has a handler.
#pragma once

#include "agent/parts.hpp"

namespace rankrun::launcher {

class WarningDelivery {
public:
    WarningDelivery(AgentParts& parts, int signal, std::vector<int> ranks);

    /// Returns the signal, or 0 if no rank is owed it any more.
    int owed_signal() const { return ranks_.empty() ? 0 : signal_; }

private:
    void deliver();

    AgentParts& parts_;
    int signal_;
    std::vector<int> ranks_;  // those that have yet to get it
    Time deadline_;
    Timer timer_{parts_.loop, [this] { deliver(); }};
};

}  // namespace rankrun::launcher
