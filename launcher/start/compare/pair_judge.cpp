#include "start/compare/pair_judge.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kWitnesses = 3;

constexpr std::size_t kMaxNamed = 10;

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
    while (typical()) {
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
        if (!trial.is_settled()) {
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

Findings PairJudge::findings(const std::vector<std::string>& hosts) const {
    const auto named = [&hosts](const std::vector<NodePair>& pairs) {
        std::vector<Record::Texts> names;
        for (const auto& [first, second] : pairs) names.push_back({hosts[first], hosts[second]});
        return names;
    };
    const std::set<int> suspects = this->suspects();
    const std::vector<NodePair> poor = poor_pairs(), links = poor_pairs(suspects);
    std::vector<std::string> names, findings;
    for (const int node : suspects) {
        std::vector<NodePair> own = poor;
        std::erase_if(own, [node](NodePair pair) { return pair.first != node && pair.second != node; });
        names.push_back(hosts[node]);
        findings.push_back(hosts[node] + ' ' + describe_fault(own));
    }
    for (std::size_t i = 0; i < std::min(links.size(), kMaxNamed); ++i)
        findings.push_back(fmt::format("the link between {} and {} {}", hosts[links[i].first],
                                       hosts[links[i].second], describe_fault({links[i]})));
    if (links.size() > kMaxNamed)
        findings.push_back(fmt::format("{} more links are poor", links.size() - kMaxNamed));
    const int code = findings.empty() ? 0 : 1;
    if (code == 0)
        findings.emplace_back(hosts.size() > 2 ? "no node or link stands out"
                                               : "two nodes leave nothing to compare with");
    std::vector<NodePair> unsteady;
    for (const auto& [pair, trial] : trials_) {
        if (trial.failed && trial.best) unsteady.push_back(pair);
    }
    if (!unsteady.empty())
        findings.push_back(
            fmt::format("{}{} failed, but worked when tried again", name_of(unsteady[0], hosts),
                        unsteady.size() > 1 ? fmt::format(", and {} more,", unsteady.size() - 1) : ""));
    return {code,
            {"pairs_ended",
             {{"suspects", names},
              {"links", named(links)},
              {"poor", named(poor)},
              {"typical", Record::or_null(typical())},
              {"code", code},
              {"detail", os::join(findings, "; ")}}}};
}

}  // namespace rankrun::launcher
