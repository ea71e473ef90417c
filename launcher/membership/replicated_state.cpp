#include "membership/replicated_state.hpp"

#include <algorithm>

namespace rankrun::launcher {
namespace {

// The new voters, and then the old.
std::array<std::vector<int>, 2> electorates(const std::vector<Member>& members) {
    std::array<std::vector<int>, 2> both;
    for (int launcher = 0; launcher < std::ssize(members); ++launcher) {
        const Member& member = members[launcher];
        if (member.votes && !member.exited) both[0].push_back(launcher);
        if (member.voted && !member.exited) both[1].push_back(launcher);
    }
    return both;
}

std::ptrdiff_t votes_needed(const std::vector<int>& voters, Quorum quorum) {
    return quorum == Quorum::half ? (std::ssize(voters) + 1) / 2 : std::ssize(voters) / 2 + 1;
}

}  // namespace

int votes_missing(const std::vector<Member>& members, Quorum quorum, const std::function<bool(int)>& agrees) {
    std::ptrdiff_t missing = 0;
    for (const std::vector<int>& voters : electorates(members)) {
        missing = std::max(missing, votes_needed(voters, quorum) -
                                        std::count_if(voters.begin(), voters.end(), std::cref(agrees)));
    }
    return static_cast<int>(missing);
}

Time quorum_lease(const std::vector<Member>& members, const std::function<Time(int)>& lease_of) {
    Time until = Time::max();
    for (const std::vector<int>& voters : electorates(members)) {
        if (voters.empty()) continue;
        std::vector<Time> leases(voters.size());
        std::transform(voters.begin(), voters.end(), leases.begin(), std::cref(lease_of));
        const auto last = leases.begin() + votes_needed(voters, Quorum::half) - 1;
        std::nth_element(leases.begin(), last, leases.end(), std::greater<>());
        until = std::min(until, *last);
    }
    return until;
}

}  // namespace rankrun::launcher
