#include "start/pairs/verdict.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "inspect/history.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMostNamed = 10;

// "is slow (5.9, against 940)", or "fails".
std::string what_ails(const PairJudge& judge, const std::vector<NodePair>& pairs) {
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
        findings.push_back(hosts[node] + ' ' + what_ails(judge, own));
    }
    for (std::size_t i = 0; i < std::min(links.size(), kMostNamed); ++i)
        findings.push_back(fmt::format("the link between {} and {} {}", hosts[links[i].first],
                                       hosts[links[i].second], what_ails(judge, {links[i]})));
    if (links.size() > kMostNamed)
        findings.push_back(fmt::format("{} more links are poor", links.size() - kMostNamed));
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
