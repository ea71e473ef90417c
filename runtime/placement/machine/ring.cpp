// Finds the best ring through a set of GPUs. The search is exhaustive for up to eight GPUs, and finds a local
// optimum for more. Ties keep the given order.

#include <rankrun/placement/machine.hpp>

#include <algorithm>
#include <limits>
#include <numeric>

namespace rankrun::placement {
namespace {

constexpr size_t exact_ring_limit = 8;

class RingSearch {
public:
    RingSearch(const Machine& machine, const std::vector<int>& gpus) : size_(gpus.size()), best_(size_) {
        for (int a : gpus) {
            for (int b : gpus) scores_.push_back(link_score(machine, a, b));
        }
        std::iota(best_.begin(), best_.end(), 0);
        quality_ = quality(best_);
    }

    std::vector<int> run() {
        std::vector<int> order = best_;
        if (size_ <= exact_ring_limit) {
            while (std::next_permutation(order.begin() + 1, order.end())) {
                if (order[1] < order.back()) offer(order);  // skips the reversed copy of each ring
            }
            return best_;
        }
        for (size_t i = 1; i < size_; ++i) {
            const auto weaker = [&](int a, int b) { return score(order[i - 1], a) < score(order[i - 1], b); };
            const auto rest = order.begin() + static_cast<long>(i);
            const auto next = std::max_element(rest, order.end(), weaker);
            std::rotate(rest, next, next + 1);
        }
        offer(order);
        while (reverse_a_stretch()) {
        }
        return best_;
    }

private:
    using Quality = std::pair<int, long>;  // the score of the weakest link, then the total score

    int score(int a, int b) const { return scores_[a * size_ + b]; }

    Quality quality(const std::vector<int>& order) const {
        Quality result{std::numeric_limits<int>::max(), 0};
        for (size_t i = 0; i < size_; ++i) {
            const int link = score(order[i], order[(i + 1) % size_]);
            result.first = std::min(result.first, link);
            result.second += link;
        }
        return result;
    }

    bool offer(const std::vector<int>& order) {
        const Quality offered = quality(order);
        if (offered <= quality_) return false;
        best_ = order;
        quality_ = offered;
        return true;
    }

    bool reverse_a_stretch() {
        for (long first = 1; first < static_cast<long>(size_); ++first) {
            for (long end = first + 2; end <= static_cast<long>(size_); ++end) {
                std::vector<int> order = best_;
                std::reverse(order.begin() + first, order.begin() + end);
                if (offer(order)) return true;
            }
        }
        return false;
    }

    size_t size_;
    std::vector<int> scores_, best_;
    Quality quality_;
};

}  // namespace

std::vector<int> best_ring(const Machine& machine, const std::vector<int>& gpus) {
    if (gpus.empty()) return {};
    return RingSearch(machine, gpus).run();
}

}  // namespace rankrun::placement
