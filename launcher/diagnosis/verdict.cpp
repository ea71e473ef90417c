#include "diagnosis/verdict.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

std::string common_host(const Looks& ranks) {
    const auto is_elsewhere = [&ranks](const RankLook* rank) { return rank->host != ranks[0]->host; };
    return std::ranges::any_of(ranks, is_elsewhere) ? "" : ranks[0]->host;
}

}  // namespace

Verdict verdict_against(Verdict::Kind kind, const Looks& culprits, const std::string& of_one,
                        const std::string& of_several) {
    Verdict verdict{.kind = kind,
                    .host = common_host(culprits),
                    .cause = names_of(culprits) + ' ' + (culprits.size() == 1 ? of_one : of_several)};
    std::set<ProcId> owners;
    for (const RankLook* const rank : culprits) {
        verdict.ranks.push_back(rank->id);
        owners.insert(rank->owner);
    }
    std::sort(verdict.ranks.begin(), verdict.ranks.end());
    verdict.owners.assign(owners.begin(), owners.end());
    return verdict;
}

std::string names_of(const Looks& ranks) {
    std::map<int, std::vector<ProcId>> by_job;
    for (const RankLook* const rank : ranks) by_job[rank->id.job].push_back(rank->id);
    std::vector<std::string> names;
    for (const auto& [job, ids] : by_job) names.push_back(ranks_text(ids));
    const std::string host = common_host(ranks);
    return os::join(names, " and ") + (host.empty() ? "" : " (" + printable(host) + ')');
}

}  // namespace rankrun::launcher
