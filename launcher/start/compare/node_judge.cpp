#include "start/compare/node_judge.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "inspect/history.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {

std::vector<Round> NodeJudge::first_rounds() const {
    Round all;
    for (int node = 0; node < nodes_; ++node) all.emplace_back(node, node);
    return {all};
}

int NodeJudge::usual_results() const {
    std::map<int, int> nodes_with;
    for (const auto& [run, trial] : trials_) {
        if (++nodes_with[trial.results] * 2 > nodes_) return trial.results;
    }
    return 0;
}

// If most nodes are slow, the typical value is too, and only the few good ones stand out.
bool NodeJudge::is_far_ahead(const Trial& trial) const {
    return std::ranges::all_of(trial.values,
                               [this](auto value) { return value && is_poor_beside(*typical(), *value); });
}

std::set<NodePair> NodeJudge::unsettled() const {
    const int usual = usual_results();
    std::set<NodePair> wanted;
    for (const auto& [run, trial] : trials_) {
        if ((is_poor(trial) || trial.results < usual || is_far_ahead(trial)) && !trial.is_settled())
            wanted.insert(run);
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
        } else if (trial.results < usual) {
            faults.push_back(host + " prints fewer results than the other nodes");
        } else if (poor_tries > 1 || trial.failed) {
            faults.push_back(fmt::format("{} is unsteady ({} in {} of {} tries)", host,
                                         !trial.failed    ? "slow"
                                         : poor_tries > 1 ? "failed or slow"
                                                          : "failed",
                                         poor_tries, trial.values.size()));
        } else {
            if (is_far_ahead(trial))
                faults.push_back(fmt::format("most nodes are far behind {} ({}, against {})", host,
                                             figure_text(*typical()), figure_text(*trial.best)));
            continue;
        }
        suspects.push_back(host);
    }
    const int code = faults.empty() ? 0 : 1;
    if (faults.empty()) faults.emplace_back("no node stands out");
    return {code,
            {"nodes_ended",
             {{"suspects", suspects},
              {"typical", Record::or_null(typical())},
              {"code", code},
              {"detail", os::join(faults, "; ")}}}};
}

}  // namespace rankrun::launcher
