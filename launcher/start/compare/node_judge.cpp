#include "start/compare/node_judge.hpp"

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
    for (const NodePair& run : poor_pairs()) {
        suspects.push_back(hosts[run.first]);
        faults.push_back(suspects.back() + ' ' + describe_fault({run}));
    }
    if (suspects.empty()) faults.emplace_back("no node stands out");
    const int code = suspects.empty() ? 0 : 1;
    return {code,
            {"nodes_ended",
             {{"suspects", suspects},
              {"typical", Record::or_null(typical())},
              {"code", code},
              {"detail", detail_of(faults, hosts)}}}};
}

}  // namespace rankrun::launcher
