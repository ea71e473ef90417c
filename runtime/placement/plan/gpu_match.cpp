// Matches ranks to sets of GPUs by maximum bipartite matching with augmenting paths. A set may take several
// ranks.

#include "plan/gpu_match.hpp"

#include <algorithm>

namespace rankrun::placement {
namespace {

class Matching {
public:
    Matching(const std::vector<IdSet>& cpus, const std::vector<IdSet>& near)
        : cpus_(cpus), near_(near), holders_(near.size()) {
        std::vector<size_t> far;
        for (size_t rank = 0; rank < cpus.size(); ++rank) {
            (fits(rank, plain_set(rank)) ? holders_[plain_set(rank)] : far).push_back(rank);
        }
        std::erase_if(far, [this](size_t rank) {
            std::vector<bool> tried(near_.size());
            return position(rank, tried);
        });
        std::erase_if(far, [this](size_t rank) { return take(rank, plain_set(rank)); });
        for (size_t rank : far) {
            for (size_t set = 0; !take(rank, set);) ++set;
        }
    }

    std::vector<size_t> sets() const {
        std::vector<size_t> chosen(cpus_.size());
        for (size_t set = 0; set < holders_.size(); ++set) {
            for (size_t rank : holders_[set]) chosen[rank] = set;
        }
        return chosen;
    }

private:
    size_t plain_set(size_t rank) const { return rank % near_.size(); }

    bool fits(size_t rank, size_t set) const {
        return cpus_[rank].empty() || near_[set].empty() || cpus_[rank].intersects(near_[set]);
    }

    bool take(size_t rank, size_t set) {
        const size_t room = cpus_.size() / near_.size() + (set < cpus_.size() % near_.size() ? 1 : 0);
        if (holders_[set].size() >= std::max<size_t>(room, 1)) return false;
        holders_[set].push_back(rank);
        return true;
    }

    /// Gives the rank a near set, if necessary by moving one of that set's ranks to another near set. Returns
    /// whether it succeeded.
    bool position(size_t rank, std::vector<bool>& tried) {
        for (size_t set = 0; set < near_.size(); ++set) {
            if (!tried[set] && fits(rank, set) && take(rank, set)) return true;
        }
        for (size_t set = 0; set < near_.size(); ++set) {
            if (tried[set] || !fits(rank, set)) continue;
            tried[set] = true;
            for (size_t& holder : holders_[set]) {
                if (!position(holder, tried)) continue;
                holder = rank;
                return true;
            }
        }
        return false;
    }

    const std::vector<IdSet>& cpus_;
    const std::vector<IdSet>& near_;
    std::vector<std::vector<size_t>> holders_;
};

}  // namespace

std::vector<size_t> match_gpus(const std::vector<IdSet>& cpus, const std::vector<IdSet>& near) {
    return Matching(cpus, near).sets();
}

}  // namespace rankrun::placement
