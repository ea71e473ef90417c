#include "membership/replicated_state.hpp"

#include <algorithm>
#include <array>

namespace rankrun::launcher {
namespace {

// The two sets of voters in joint consensus: the new set, and then the old one.
constexpr std::array kElectorates{&Member::votes, &Member::voted};

int votes_needed(int voters, Quorum quorum) {
    return quorum == Quorum::half ? (voters + 1) / 2 : voters / 2 + 1;
}

}  // namespace

int votes_missing(const std::vector<Member>& members, Quorum quorum, const std::function<bool(int)>& agrees) {
    int voters = 0, ayes = 0, old_voters = 0, old_ayes = 0;
    for (int launcher = 0; launcher < std::ssize(members); ++launcher) {
        const Member& member = members[launcher];
        if (member.exited || (!member.votes && !member.voted)) continue;
        const int aye = agrees(launcher) ? 1 : 0;
        if (member.votes) {
            ++voters;
            ayes += aye;
        }
        if (member.voted) {
            ++old_voters;
            old_ayes += aye;
        }
    }
    return std::max({0, votes_needed(voters, quorum) - ayes, votes_needed(old_voters, quorum) - old_ayes});
}

Time quorum_lease(const std::vector<Member>& members, const std::function<Time(int)>& lease_of) {
    Time until = Time::max();
    std::vector<Time> leases;
    leases.reserve(members.size());
    for (const auto is_voter : kElectorates) {
        leases.clear();
        for (int launcher = 0; launcher < std::ssize(members); ++launcher) {
            if (members[launcher].*is_voter && !members[launcher].exited)
                leases.push_back(lease_of(launcher));
        }
        if (leases.empty()) continue;
        const auto last = leases.begin() + votes_needed(static_cast<int>(leases.size()), Quorum::half) - 1;
        std::nth_element(leases.begin(), last, leases.end(), std::greater<>());
        until = std::min(until, *last);
    }
    return until;
}

}  // namespace rankrun::launcher
