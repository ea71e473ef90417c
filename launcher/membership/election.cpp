#include "membership/election.hpp"

#include <unordered_set>

namespace rankrun::launcher {
namespace {

constexpr int kTicksOfCampaign = 6;

}  // namespace

std::optional<ReplicatedState> Election::tick() {
    if (campaign_ || ticks_ < 0 || missing_ == 0) ++ticks_;
    if (campaign_ && ticks_ > kTicksOfCampaign) {
        campaign_.reset();
        ticks_ = 0;
    }
    return review();
}

std::optional<ReplicatedState> Election::on_pre_vote(ConnectionId connection) {
    if (campaign_) {
        ask(connection, callers_.at(connection));
        return std::nullopt;
    }
    return missing_ > 0 && --missing_ == 0 ? review() : std::nullopt;
}

std::optional<ReplicatedState> Election::on_vote(ConnectionId connection, const Vote& vote) {
    if (vote.term != campaign_ || !callers_.contains(connection)) return std::nullopt;
    callers_[connection].voted_in = vote.term;
    if (vote.newer && vote.newer->version > self_.state()->version) {
        self_.adopt(share(*vote.newer));
        missing_ = 0;
    }
    return --missing_ <= 0 ? review() : std::nullopt;
}

std::optional<ReplicatedState> Election::review() {
    missing_ = 1;
    if (!self_.has_job_state() || !self_.contact) return std::nullopt;
    // Launchers send their Hello only to candidates, and counting votes takes time proportional to the job's
    // size. So skip the count if this launcher is not a listed candidate and nobody has connected to it.
    const std::vector<Contact>& candidates = self_.state()->candidates;
    if (callers_.empty() && std::ranges::none_of(candidates, [this](const Contact& each) {
            return each.is_same(*self_.contact);
        }))
        return std::nullopt;

    ReplicatedState state = own_state();
    std::unordered_set<LauncherId> ayes{self_.id};
    int term = std::max({self_.term, state.version.term, last_campaign_});
    for (const auto& [connection, caller] : callers_) {
        if (caller.hello.purpose != Hello::Purpose::join) continue;
        if (!campaign_ || caller.voted_in == campaign_) ayes.insert(caller.hello.id);
        term = std::max(term, caller.hello.term);
    }
    const auto own =
        std::ranges::find_if(state.members, [this](const Member& each) { return each.id == self_.id; });
    if (own == state.members.end()) return std::nullopt;
    missing_ = votes_missing(state.members, Quorum::majority,
                             [&](int launcher) { return ayes.contains(state.members[launcher].id); });
    if (missing_ > 0) return std::nullopt;
    if (campaign_) {
        self_.term = *campaign_;
        self_.launcher = self_.contact->launcher = static_cast<int>(own - state.members.begin());
        return state;
    }
    if (ticks_ < ticks_to_wait()) return std::nullopt;
    campaign_ = last_campaign_ = term + 1;
    ticks_ = 0;
    for (auto& [connection, caller] : callers_) ask(connection, caller);
    return review();
}

ReplicatedState Election::own_state() const {
    ReplicatedState state = *self_.state();
    for (Member& member : state.members) member.exited |= self_.exited.contains(member.id);
    state.job->history.elapsed += std::chrono::round<Duration>(self_.now - self_.state_time);
    return state;
}

// Returns how long to wait before campaigning: two ticks for each candidate that takes precedence and may be
// alive. The previous leader has the lowest precedence.
int Election::ticks_to_wait() const {
    const ReplicatedState& state = *self_.state();
    int ahead = 0;
    for (const Contact& candidate : state.candidates) {
        if (candidate.launcher == state.leader) continue;
        if (candidate.is_same(*self_.contact)) break;
        const Routes::Route* const route = routes_.find(candidate);
        if (route == nullptr || !route->refused) ++ahead;
    }
    return 2 * ahead;
}

void Election::ask(ConnectionId connection, Caller& caller) {
    if (caller.hello.purpose != Hello::Purpose::join || caller.asked_in == campaign_) return;
    caller.asked_in = *campaign_;
    self_.send(connection, share(RequestVote{*campaign_, self_.launcher, self_.state()->version}));
}

// A candidate may withdraw its vote for itself and vote for another, because nobody else has counted that
// vote.
void Election::answer(ConnectionId connection, const RequestVote& request) {
    if (request.term <= self_.term) return;
    if (campaign_ && std::pair(*campaign_, -self_.launcher) > std::pair(request.term, -request.launcher))
        return;
    campaign_.reset();
    ticks_ = -kTicksOfCampaign;
    self_.term = request.term;
    Vote vote{request.term};
    if (self_.has_job_state() && self_.state()->version > request.version) vote.newer = own_state();
    self_.send(connection, share(std::move(vote)));
}

}  // namespace rankrun::launcher
