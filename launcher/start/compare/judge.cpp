#include "start/compare/judge.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "inspect/history.hpp"

namespace rankrun::launcher {
namespace {

constexpr double kPoorShare = 0.75;

std::vector<Round> in_rounds(const std::set<NodePair>& pairs) {
    std::vector<Round> rounds;
    std::vector<std::set<int>> busy;
    for (const auto& [first, second] : pairs) {
        std::size_t round = 0;
        while (round < busy.size() && (busy[round].contains(first) || busy[round].contains(second))) ++round;
        busy.resize(std::max(busy.size(), round + 1));
        rounds.resize(busy.size());
        busy[round].insert({first, second});
        rounds[round].emplace_back(first, second);
    }
    return rounds;
}

}  // namespace

void Judge::note(NodePair pair, std::optional<double> value, int results) {
    Trial& trial = trials_[pair];
    trial.results = std::max(trial.results, results);
    trial.values.push_back(value);
    trial.failed |= !value;
    if (value && (!trial.best || better(*value, *trial.best))) trial.best = value;
}

bool Judge::is_poor(std::optional<double> value) const {
    if (!value || !typical_) return !value;
    return is_poor_beside(*value, *typical_);
}

bool Judge::is_poor_beside(double value, double other) const {
    const double limit = lower_is_better_ ? other / kPoorShare : other * kPoorShare;
    return better(limit, value) && better(other, value) && std::abs(value - other) > slack_;
}

// The typical value is the median of the nodes' upper quartiles. It is right as long as at least half of the
// nodes are good, and it is not skewed by the few neighbours that share a node's switch.
std::optional<double> Judge::find_typical() const {
    const auto from_best = [this](std::vector<double>& values, std::size_t place) {
        std::sort(values.begin(), values.end(), [this](double a, double b) { return better(a, b); });
        return values[place];
    };
    std::map<int, std::vector<double>> by_node;
    for (const auto& [pair, trial] : trials_) {
        for (const int node : {pair.first, pair.second}) {
            if (trial.best) by_node[node].push_back(*trial.best);
        }
    }
    std::vector<double> levels;
    for (auto& [node, values] : by_node) levels.push_back(from_best(values, values.size() / 4));
    return levels.empty() ? std::nullopt : std::optional(from_best(levels, (levels.size() - 1) / 2));
}

std::vector<NodePair> Judge::poor_pairs(const std::set<int>& apart_from) const {
    std::vector<NodePair> pairs;
    for (const auto& [pair, trial] : trials_) {
        if (is_poor(trial) && !apart_from.contains(pair.first) && !apart_from.contains(pair.second))
            pairs.push_back(pair);
    }
    return pairs;
}

// Unless there are too many retests, a pair's last try runs alone, so that no other pair's traffic affects
// it.
std::vector<Round> Judge::retests() {
    typical_ = find_typical();
    std::set<NodePair> together = typical_ ? unsettled() : std::set<NodePair>();
    std::vector<Round> alone;
    if (may_retest_alone() && std::ssize(together) <= 2L * nodes_) {
        std::erase_if(together, [&](NodePair pair) {
            const bool last = trials_.contains(pair) && trials_[pair].values.size() == 2;
            if (last) alone.push_back({pair});
            return last;
        });
    }
    std::vector<Round> rounds = in_rounds(together);
    rounds.insert(rounds.end(), alone.begin(), alone.end());
    return rounds;
}

std::string Judge::describe_fault(const std::vector<NodePair>& pairs) const {
    std::vector<double> values;
    for (const NodePair& pair : pairs) {
        if (const auto value = best(pair)) values.push_back(*value);
    }
    if (values.size() * 2 <= pairs.size()) return "fails";
    std::sort(values.begin(), values.end());
    return fmt::format("is slow ({}, against {})", figure_text(values[values.size() / 2]),
                       figure_text(*typical()));
}

std::string name_of(NodePair pair, const std::vector<std::string>& hosts) {
    return hosts[pair.first] + (pair.first == pair.second ? "" : " with " + hosts[pair.second]);
}

}  // namespace rankrun::launcher
