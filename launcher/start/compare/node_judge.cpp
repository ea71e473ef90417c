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

std::set<NodePair> NodeJudge::unsettled() const {
    std::set<NodePair> wanted;
    for (const NodePair& run : poor_pairs()) {
        if (!trials_.at(run).is_settled()) wanted.insert(run);
    }
    return wanted;
}

Findings NodeJudge::findings(const std::vector<std::string>& hosts) const {
    std::vector<std::string> suspects, faults;
    for (const auto& [run, trial] : trials_) {
        const auto poor_tries =
            std::ranges::count_if(trial.values, [this](auto value) { return is_poor(value); });
        const std::string& host = hosts[run.first];
        if (is_poor(trial)) {
            faults.push_back(host + ' ' + describe_fault({run}));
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
