// The barriers of a protocol that has no library to gather this launcher's ranks for it.
#pragma once

#include <memory>
#include <set>

#include "serve/services.hpp"

namespace rankrun::launcher {

class Barriers {
public:
    struct Data {
        /// What this launcher brings to a barrier, and what to do with everyone's.
        std::function<std::vector<std::string>(bool whole_job)> share;
        std::function<void(const std::vector<std::string>&)> merge;
        std::multiset<int> inside;  ///< the ranks that wait
    };

    Barriers(Protocol protocol, ServedJob job, HubCalls& hub, Data data = {});

    /// `ranks` ascend, and are empty for the whole job. Throws ProtocolError if the rank is in that one
    /// already.
    void enter(int rank, const std::vector<int>& ranks, const std::string& tag, std::function<void()> then);
    bool holds(int rank) const { return data_->inside.contains(rank); }
    /// How many over the whole job a rank that has died had entered.
    int retire(int rank);

private:
    using Waiting = std::map<int, std::function<void()>>;  // by rank

    Protocol protocol_;
    ServedJob job_;
    HubCalls& hub_;
    std::shared_ptr<Data> data_;  // the hub's answer may outlast this
    std::map<Fence::Key, Waiting> gathering_;
    std::map<int, int> entered_;
    int most_entered_ = 0;
};

}  // namespace rankrun::launcher
