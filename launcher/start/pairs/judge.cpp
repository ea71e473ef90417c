#include "start/pairs/judge.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "inspect/history.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr double kPoorShare = 0.75;
constexpr int kWitnesses = 3;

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

constexpr std::size_t kMaxNamed = 10;

// Describes what is wrong with these pairs: "is slow (5.9, against 940)", or "fails".
std::string describe_fault(const PairJudge& judge, const std::vector<NodePair>& pairs) {
    std::vector<double> values;
    for (const NodePair& pair : pairs) {
        if (const auto value = judge.best(pair)) values.push_back(*value);
    }
    if (values.size() * 2 <= pairs.size()) return "fails";
    std::sort(values.begin(), values.end());
    return fmt::format("is slow ({}, against {})", figure_text(values[values.size() / 2]),
                       figure_text(*judge.typical()));
}

}  // namespace

// Schedules a round-robin tournament by the circle method: one position is fixed, and the others rotate. With
// an odd number of nodes, the node that faces the fixed position sits the round out.
std::vector<Round> all_pairs_in_rounds(int nodes) {
    const int turning = nodes - 1 + nodes % 2;
    std::vector<Round> rounds(static_cast<std::size_t>(turning));
    for (int a = 0; a < nodes; ++a) {
        for (int b = a + 1; b < nodes; ++b) {
            const int round = (b == turning ? 2 * a : a + b) % turning;
            rounds[static_cast<std::size_t>(round)].push_back((b - a) % 2 == 1 ? NodePair{a, b}
                                                                               : NodePair{b, a});
        }
    }
    return rounds;
}

void PairJudge::note(NodePair pair, std::optional<double> value) {
    Trial& trial = trials_[pair];
    ++trial.tries;
    trial.failed |= !value;
    if (value && (!trial.best || better(*value, *trial.best))) trial.best = value;
}

bool PairJudge::is_poor(const Trial& trial) const {
    if (!trial.best || !typical_) return !trial.best;
    const double limit = lower_is_better_ ? *typical_ / kPoorShare : *typical_ * kPoorShare;
    return better(limit, *trial.best) && better(*typical_, *trial.best) &&
           std::abs(*trial.best - *typical_) > slack_;
}

// The typical value is the median of the nodes' upper quartiles. It is right as long as at least half of the
// nodes are good, and it is not skewed by the few neighbours that share a node's switch.
std::optional<double> PairJudge::find_typical() const {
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

std::vector<std::array<PairJudge::Tally, 2>> PairJudge::tallies(const std::set<int>& suspects) const {
    std::vector<std::array<Tally, 2>> all(static_cast<std::size_t>(nodes_));
    for (const auto& [pair, trial] : trials_) {
        if (suspects.contains(pair.first) || suspects.contains(pair.second)) continue;
        for (Tally* const tally : {all[pair.first].data(), &all[pair.second][1]}) {
            ++tally->tried;
            tally->poor += is_poor(trial) ? 1 : 0;
        }
    }
    return all;
}

// Suspects are removed one at a time, worst first, because a bad node makes all of its partners look worse.
std::set<int> PairJudge::suspects() const {
    std::set<int> found;
    while (typical_) {
        const auto all = tallies(found);
        int worst = -1;
        double worst_share = 0;
        for (int node = 0; node < nodes_; ++node) {
            const auto& [first, second] = all[node];
            const auto is_bad = [](const Tally& tally) {
                return tally.poor >= 2 && tally.poor * 2 > tally.tried;
            };
            if (!is_bad(first) && !is_bad(second)) continue;
            const double share = 1.0 * (first.poor + second.poor) / (first.tried + second.tried);
            if (share <= worst_share) continue;
            worst = node;
            worst_share = share;
        }
        if (worst < 0) break;
        found.insert(worst);
    }
    return found;
}

std::vector<NodePair> PairJudge::poor_pairs(const std::set<int>& apart_from) const {
    std::vector<NodePair> pairs;
    for (const auto& [pair, trial] : trials_) {
        if (is_poor(trial) && !apart_from.contains(pair.first) && !apart_from.contains(pair.second))
            pairs.push_back(pair);
    }
    return pairs;
}

std::vector<NodePair> PairJudge::unsteady_pairs() const {
    std::vector<NodePair> pairs;
    for (const auto& [pair, trial] : trials_) {
        if (trial.failed && trial.best) pairs.push_back(pair);
    }
    return pairs;
}

std::set<NodePair> PairJudge::unsettled() const {
    const std::set<int> bad = suspects();
    auto all = tallies(bad);
    std::set<NodePair> wanted;
    std::map<int, int> witnesses;
    for (const auto& [first, second] : poor_pairs()) {
        const int count = static_cast<int>(bad.count(first) + bad.count(second));
        if (count == 2 || (count == 1 && ++witnesses[bad.contains(first) ? first : second] > kWitnesses))
            continue;
        const Trial& trial = trials_.at({first, second});
        if (trial.tries < (trial.best ? 3 : 2)) {
            wanted.emplace(first, second);
            continue;
        }
        for (int other = 0; count == 0 && other < nodes_; ++other) {
            if (other == first || other == second || bad.contains(other)) continue;
            for (const auto& [pair, tally] :
                 {std::pair{NodePair{first, other}, all[first].data()}, {{other, second}, &all[second][1]}}) {
                if (tally->tried < kWitnesses && !trials_.contains(pair) && wanted.insert(pair).second)
                    ++tally->tried;
            }
        }
    }
    return wanted;
}

// Unless there are too many retests, a pair's last try runs alone, so that no other pair's traffic affects
// it.
std::vector<Round> PairJudge::retests() {
    typical_ = find_typical();
    std::set<NodePair> together = typical_ ? unsettled() : std::set<NodePair>();
    std::vector<Round> alone;
    if (std::ssize(together) <= 2L * nodes_) {
        std::erase_if(together, [&](NodePair pair) {
            const bool last = trials_.contains(pair) && trials_[pair].tries == 2;
            if (last) alone.push_back({pair});
            return last;
        });
    }
    std::vector<Round> rounds = in_rounds(together);
    rounds.insert(rounds.end(), alone.begin(), alone.end());
    return rounds;
}

PairsVerdict verdict_of(const PairJudge& judge, const std::vector<std::string>& hosts) {
    const auto named = [&hosts](const std::vector<NodePair>& pairs) {
        std::vector<Record::Texts> names;
        for (const auto& [first, second] : pairs) names.push_back({hosts[first], hosts[second]});
        return names;
    };
    const std::set<int> suspects = judge.suspects();
    const std::vector<NodePair> poor = judge.poor_pairs(), links = judge.poor_pairs(suspects);
    std::vector<std::string> names, findings;
    for (const int node : suspects) {
        std::vector<NodePair> own = poor;
        std::erase_if(own, [node](NodePair pair) { return pair.first != node && pair.second != node; });
        names.push_back(hosts[node]);
        findings.push_back(hosts[node] + ' ' + describe_fault(judge, own));
    }
    for (std::size_t i = 0; i < std::min(links.size(), kMaxNamed); ++i)
        findings.push_back(fmt::format("the link between {} and {} {}", hosts[links[i].first],
                                       hosts[links[i].second], describe_fault(judge, {links[i]})));
    if (links.size() > kMaxNamed)
        findings.push_back(fmt::format("{} more links are poor", links.size() - kMaxNamed));
    const int code = findings.empty() ? 0 : 1;
    if (code == 0)
        findings.emplace_back(hosts.size() > 2 ? "no node or link stands out"
                                               : "two nodes leave nothing to compare with");
    if (const auto unsteady = named(judge.unsteady_pairs()); !unsteady.empty())
        findings.push_back(
            fmt::format("{}{} failed, but worked when tried again", os::join(unsteady[0], " with "),
                        unsteady.size() > 1 ? fmt::format(", and {} more,", unsteady.size() - 1) : ""));
    return {code,
            {"pairs_ended",
             {{"suspects", names},
              {"links", named(links)},
              {"poor", named(poor)},
              {"typical", Record::or_null(judge.typical())},
              {"code", code},
              {"detail", os::join(findings, "; ")}}}};
}

}  // namespace rankrun::launcher
