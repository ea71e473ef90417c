// How the leader replicates its state, and sends the hub's orders behind it.
#include <utility>

#include "membership/leader.hpp"

namespace rankrun::launcher {

void Leader::note_outcome(const Finish& outcome) {
    if (outcome_ && outcome_->code == outcome.code) return;
    outcome_ = outcome;
    changed_ = urgent_ = true;
}

// A leader that does not listen is the job's only launcher, and has nobody to replicate to.
void Leader::note_job_change() {
    if (self_.contact) changed_ = replicates_job_ = true;
}

void Leader::note_arrival(int launcher) {
    --peers_.at(launcher).unannounced;
    peers_[launcher].first_order = orders_;
}

void Leader::send(Hub::Send send) {
    queue_.push_back({orders_++, std::move(send)});
}

void Leader::flush(const std::function<JobState()>& job_state) {
    while (!finish_) {
        if (replicates_job_ && is_committed()) change_voters();
        if (!changed_ || (owing_ > 0 && !urgent_)) break;
        replicate(job_state);
    }
    urgent_ = false;
    while (!queue_.empty() && !must_wait(queue_.front().send)) {
        Queued next = std::move(queue_.front());
        queue_.pop_front();
        deliver(std::move(next));
    }
}

// One step of joint consensus: the last one has been committed.
void Leader::change_voters() {
    if (joint_) {
        for (Member& member : members_) member.voted = member.votes;
        joint_ = false;
        changed_ = true;
    } else if (voters_are_stale_) {
        for (Member& member : members_) {
            member.votes = member.present;
            joint_ |= member.votes != member.voted;
        }
        voters_are_stale_ = false;
        changed_ = joint_;
    }
}

// Those that are present stay, so that launchers with an older state still find them. New ones are spread
// over the job, since neighbours tend to share a rack.
void Leader::choose_candidates() {
    constexpr std::ptrdiff_t kMostCandidates = 8;
    const std::size_t gone = std::erase_if(
        candidates_, [this](const Contact& each) { return !members_.at(each.launcher).present; });
    std::set<int> chosen;
    for (const Contact& each : candidates_) chosen.insert(each.launcher);
    const std::size_t stayed = chosen.size();
    if (chosen.insert(self_.launcher).second) candidates_.push_back(self_.contact.value());
    std::vector<const Contact*> others;
    for (int launcher = 0; launcher < size(); ++launcher) {
        const std::optional<Contact>& contact = peers_[launcher].contact;
        if (contact && members_[launcher].present && !chosen.contains(launcher)) others.push_back(&*contact);
    }
    const std::ptrdiff_t count = std::min(kMostCandidates - std::ssize(candidates_), std::ssize(others));
    for (std::ptrdiff_t i = 0; i < count; ++i) candidates_.push_back(*others[i * std::ssize(others) / count]);
    const bool is_first = self_.state() == nullptr || self_.state()->version.term < self_.term;
    if (is_first || gone > 0 || candidates_.size() > stayed)
        self_.effects.emplace_back(CandidatesChanged{candidates_});
}

void Leader::replicate(const std::function<JobState()>& job_state) {
    ReplicatedState state{
        .version = {self_.term, self_.state() != nullptr ? self_.state()->version.index + 1 : 0},
        .leader = self_.launcher,
        .outcome = outcome_};
    if (replicates_job_) {
        // The first voters join in a step of their own. So nobody can be elected until all know the
        // candidates.
        if (!needs_quorum_) change_voters();
        needs_quorum_ = true;
        count_quorum();
        choose_candidates();
        state.members = members_;
        state.candidates = candidates_;
        state.job = job_state();
    }
    changed_ = urgent_ = false;
    self_.adopt(share(std::move(state)));
    net::Send send{.message = self_.state_message};
    for (Peer& peer : peers_) {
        if (!peer.session || peer.session->finished) continue;
        peer.session->outbox.add(send.message);
        if (!peer.session->owed) ++owing_;
        peer.session->owed = peer.session->outbox.sent();
        if (peer.connection != 0) send.connections.push_back(peer.connection);
    }
    if (!send.connections.empty()) self_.effects.emplace_back(std::move(send));
}

bool Leader::must_wait(const Hub::Send& send) const {
    if (finish_) return false;
    if (!has_lease()) return true;
    const auto* const launch = std::get_if<Launch>(&send.order.message);
    const bool is_decisive =
        std::holds_alternative<Finish>(send.order.message) || (launch != nullptr && launch->job == 0);
    return is_decisive && !is_committed() &&
           std::binary_search(send.launchers.begin(), send.launchers.end(), self_.launcher);
}

void Leader::deliver(Queued queued) {
    net::Send send{.message = share(std::move(queued.send.order))};
    const auto* const finish = std::get_if<Finish>(&std::get<Stamped<Order>>(*send.message).message);
    bool to_own = false;
    for (const int launcher : queued.send.launchers) {
        to_own |= launcher == self_.launcher;
        Peer& peer = peers_.at(launcher);
        if (!peer.session || peer.session->finished || peer.unannounced > 0 ||
            queued.serial < peer.first_order)
            continue;
        peer.session->outbox.add(send.message);
        peer.session->finished = finish != nullptr;
        if (peer.connection != 0) send.connections.push_back(peer.connection);
    }
    if (!send.connections.empty()) self_.effects.emplace_back(send);
    if (to_own && finish != nullptr && !finish->job_goes_on) say_farewell(*finish);
    if (to_own) self_.effects.emplace_back(Obey{send.message});
}

// To those that the Finish has missed: one that was given up may only have been paused, and will read this.
void Leader::say_farewell(const Finish& finish) {
    finish_ = finish;
    needs_quorum_ = lost_quorum_ = false;
    lease_until_ = Time::max();
    net::Send send{.message = share(Farewell{finish})};
    for (Peer& peer : peers_) {
        if (peer.session && peer.session->finished) continue;
        if (peer.session) peer.session->finished = true;
        if (peer.connection != 0) send.connections.push_back(peer.connection);
    }
    if (!send.connections.empty()) self_.effects.emplace_back(std::move(send));
    if (sessions_ == 0) self_.effects.emplace_back(AllLeft{});
}

}  // namespace rankrun::launcher
