// Barriers for PMI and rrun. These protocols have no server library that gathers the local ranks, so this
// class waits until all local members have entered, and then joins the fence at the hub.
#pragma once

#include <memory>
#include <set>

#include "serve/services.hpp"

namespace rankrun::launcher {

class Barriers {
public:
    struct Data {
        /// `share` returns this launcher's data for a barrier, and `merge` receives the data of all
        /// launchers.
        std::function<std::vector<std::string>(bool whole_job)> share;
        std::function<void(const std::vector<std::string>&)> merge;
        std::multiset<int> inside;  ///< the ranks that are waiting in a barrier
    };

    Barriers(Protocol protocol, ServedJob job, HubCalls& hub, Data data = {});

    /// Calls `then` when the barrier completes. `ranks` lists its members in ascending order, or is empty for
    /// the whole job. Throws ProtocolError if `rank` is already in that barrier.
    void enter(int rank, const std::vector<int>& ranks, const std::string& tag, std::function<void()> then);
    /// Counts the start of a client as its first barrier. MPICH's ranks then wait for each other in shared
    /// memory, which no launcher can see.
    void count_start(int rank);
    bool holds(int rank) const { return data_->inside.contains(rank); }
    /// Forgets a rank that has died, and returns how many whole-job barriers it had entered.
    int retire(int rank);

private:
    using Waiting = std::map<int, std::function<void()>>;  // by rank

    void count(int rank);

    Protocol protocol_;
    ServedJob job_;
    HubCalls& hub_;
    std::shared_ptr<Data> data_;  // shared, because the hub's answer may arrive after this object is gone
    std::map<Fence::Key, Waiting> gathering_;
    std::map<int, int> entered_;
    int most_entered_ = 0;
};

}  // namespace rankrun::launcher
