#include "start/compare/node_judge.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/text.hpp"

namespace rankrun::launcher {

std::vector<Round> NodeJudge::first_rounds() const {
    Round all;
    for (int node = 0; node < nodes_; ++node) all.emplace_back(node, node);
    return {all};
}

// A count on which most nodes agree is a property of the program. Any other, such as that of progress lines,
// says nothing.
int NodeJudge::usual_results() const {
    std::map<int, int> nodes_with;
    for (const auto& [run, trial] : trials_) {
        if (++nodes_with[trial.results] * 2 > nodes_) return trial.results;
    }
    return 0;
}

bool NodeJudge::lacks_results(const Trial& trial, int usual) {
    constexpr double kLeastShare = 0.9;
    return trial.results < usual * kLeastShare;
}

std::set<NodePair> NodeJudge::unsettled() const {
    const int usual = usual_results();
    std::set<NodePair> wanted;
    for (const auto& [run, trial] : trials_) {
        if ((is_poor(trial) || lacks_results(trial, usual)) && !trial.is_settled()) wanted.insert(run);
    }
    return wanted;
}

Findings NodeJudge::findings(const std::vector<std::string>& hosts) const {
    std::vector<std::string> suspects, faults;
    const int usual = usual_results();
    for (const auto& [run, trial] : trials_) {
        const auto poor_tries =
            std::ranges::count_if(trial.values, [this](auto value) { return is_poor(value); });
        const std::string& host = hosts[run.first];
        if (is_poor(trial)) {
            faults.push_back(host + ' ' + describe_fault({run}));
        } else if (lacks_results(trial, usual)) {
            faults.push_back(
                fmt::format("{} prints too few results ({}, against {})", host, trial.results, usual));
        } else if (poor_tries > 1 || trial.failed) {
            faults.push_back(fmt::format("{} is unsteady ({} in {} of {} tries)", host,
                                         !trial.failed    ? "slow"
                                         : poor_tries > 1 ? "failed or slow"
                                                          : "failed",
                                         poor_tries, trial.values.size()));
        } else {
            continue;
        }
        suspects.push_back(host);
    }
    if (suspects.empty()) faults.emplace_back("no node stands out");
    const int code = suspects.empty() ? 0 : 1;
    return {code,
            {"nodes_ended",
             {{"suspects", suspects},
              {"typical", Record::or_null(typical())},
              {"code", code},
              {"detail", os::join(faults, "; ")}}}};
}

}  // namespace rankrun::launcher
