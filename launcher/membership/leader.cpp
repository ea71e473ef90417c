
#include "membership/leader.hpp"

#include <fmt/core.h>
#include <utility>

#include "job/wording.hpp"

namespace rankrun::launcher {

Leader::Leader(Self& self, int founders, bool open)
    : self_(self), open_(open), members_(founders), peers_(founders) {
    members_.at(0) = {
        .id = self.id, .node_rank = self.node_rank, .present = true, .votes = true, .voted = true};
    peers_[0].contact = self.contact;
    by_id_[self.id] = 0;
}

Leader::Leader(Self& self, ReplicatedState state, bool open)
    : self_(self),
      open_(open),
      members_(std::move(state.members)),
      peers_(members_.size()),
      needs_quorum_(true),
      lease_until_(Time::min()),
      candidates_(std::move(state.candidates)),
      outcome_(std::move(state.outcome)),
      replicates_job_(true),
      changed_(true),
      joint_(true) {
    for (int launcher = 0; launcher < size(); ++launcher) by_id_[members_[launcher].id] = launcher;
    // The voters waited until the previous leader's lease had expired, so there is no need to wait for that
    // leader's ranks to end.
    members_.at(state.leader).present = false;
    members_.at(self.launcher).present = true;
    peers_[self.launcher].contact = self.contact;
    count_quorum();
}

bool Leader::admit(ConnectionId connection, const Hello& hello) {
    const bool known = by_id_.contains(hello.id);
    if (finish_ && !(known && peers_[by_id_[hello.id]].session)) {
        // A launcher that never took part may be meant for the next job, and must not report this job's
        // success as its own.
        const bool took_part = known || hello.launcher != kNoLauncher;
        self_.send(connection,
                   took_part ? share(JobEnded{*finish_}) : share(Refusal{"the job there has ended"}));
        return false;
    }
    if (hello.purpose == Hello::Purpose::ask || (hello.purpose == Hello::Purpose::resume && !known)) {
        self_.send(connection, share(status_for({})));
        return false;
    }
    const std::optional<int> launcher = number_of(connection, hello);
    if (!launcher) return false;
    Peer& peer = peers_[*launcher];
    // Ignore a Hello that a later one, on a newer connection, has overtaken.
    if (hello.asked < peer.asked) return false;
    peer.asked = hello.asked;

    const bool resumes = peer.session && peer.session->number == hello.session;
    // The follower repeated its Hello before the Welcome reached it.
    if (resumes && peer.connection == connection) return true;
    attach(*launcher, connection);
    if (!resumes && (hello.purpose == Hello::Purpose::resume || hello.session == peer.ended_session)) {
        self_.send(connection, share(status_for(peer)));
        return true;
    }
    if (!resumes) begin_session(*launcher, hello);
    peer.exited_at.reset();
    hear(*launcher);
    acknowledge(*peer.session, hello.received);
    self_.send(connection, share(Welcome{self_.term, hello.session, *launcher, self_.launcher, self_.rules,
                                         pong_for(peer), candidates_}));
    for (const SharedMessage& message : peer.session->outbox.kept()) self_.send(connection, message);
    return true;
}

// Returns the launcher's number, or sends a Refusal and returns nothing. One of the job's initial launchers
// keeps the number that it came with, and a joining launcher gets the next free one.
std::optional<int> Leader::number_of(ConnectionId connection, const Hello& hello) {
    constexpr int kMaxEverJoined = 1 << 16;
    if (const auto known = by_id_.find(hello.id); known != by_id_.end()) return known->second;
    const auto refuse = [&](Refusal refusal) {
        self_.send(connection, share(std::move(refusal)));
        return std::nullopt;
    };
    int launcher = hello.launcher;
    if (launcher < 0 || launcher >= size() || members_[launcher].id != 0) {
        if (!open_) return refuse({"the job has all of its launchers already"});
        if (size() == kMaxEverJoined)
            return refuse({fmt::format("{} launchers have joined the job, which is the limit", size())});
        for (int other = 0; hello.node_rank && other < size(); ++other) {
            if (!members_[other].present || members_[other].node_rank != hello.node_rank) continue;
            const bool is_own = other == self_.launcher;
            return refuse({fmt::format("a job already runs there, and its launcher on {} has --node-rank {}. "
                                       "Give a new job its own -d or --coord-addr, or a spare a --node-rank "
                                       "of its own",
                                       is_own ? self_.host : peers_[other].host, *hello.node_rank),
                           is_own ? std::nullopt : std::optional(peers_[other].asked)});
        }
        launcher = size();
        members_.emplace_back();
        peers_.emplace_back();
    }
    members_[launcher] = {.id = hello.id, .node_rank = hello.node_rank};
    return by_id_[hello.id] = launcher;
}

int Leader::launcher_on(ConnectionId connection) {
    hints_.resize(2 * peers_.size());
    int& hint = hints_[static_cast<std::size_t>(-connection) % hints_.size()];
    if (peers_[hint].connection == connection) return hint;
    const auto found = by_connection_.find(connection);
    if (found == by_connection_.end()) return kNoLauncher;
    hint = found->second;
    return hint;
}

void Leader::attach(int launcher, ConnectionId connection) {
    const ConnectionId old = std::exchange(peers_[launcher].connection, connection);
    if (old == connection) return;
    by_connection_.erase(old);
    self_.abort(old);
    by_connection_[connection] = launcher;
}

void Leader::begin_session(int launcher, const Hello& hello) {
    Peer& peer = peers_[launcher];
    // The follower kept the old session's promise, because it left that session only after the promise had
    // expired.
    if (peer.session) end_session(peer);
    peer.session = {.number = hello.session};
    ++peer.unannounced;
    ++sessions_;
    peer.host = hello.host;
    peer.contact = hello.contact;
    if (peer.contact) peer.contact->launcher = launcher;
    members_[launcher].present = true;
    members_[launcher].exited = false;
    voters_are_stale_ = true;
    changed_ |= replicates_job_ || outcome_;
    inbox_.emplace_back(Hub::Arrived{launcher, hello.host, hello.address, hello.contact.has_value()});
}

void Leader::end_session(Peer& peer) {
    if (peer.session->owed) --owing_;
    --sessions_;
    peer.ended_session = peer.session->number;
    peer.session.reset();
    peer.exited_at.reset();
    peer.mentioned = false;
}

bool Leader::receive(ConnectionId connection, const Message& message) {
    const int launcher = launcher_on(connection);
    if (launcher == kNoLauncher) return false;
    Peer& peer = peers_[launcher];
    if (!peer.session) return true;
    hear(launcher);
    if (const auto* const ping = std::get_if<Ping>(&message)) {
        on_ping(launcher, *ping);
    } else if (const auto* const event = std::get_if<Stamped<Event>>(&message)) {
        inbox_.emplace_back(Hub::Received{launcher, *event});
        if (++peer.session->received - peer.session->acknowledged >= Outbox::kWindow)
            self_.send(connection, share(pong_for(peer)));
    }
    return true;
}

void Leader::on_ping(int launcher, const Ping& ping) {
    Peer& peer = peers_[launcher];
    Session& session = *peer.session;
    peer.asked = std::max(peer.asked, ping.asked);
    acknowledge(session, ping.received);
    if (ping.promised) {
        const bool had_lapsed = session.promise_until <= self_.now;
        session.promise_until =
            std::max(session.promise_until, time_of(*ping.promised) + kTicksOfLease * self_.rules.tick());
        if (had_lapsed && !has_lease() && --promises_missing_ <= 0) count_quorum();
    }
    if (!session.finished) self_.send(peer.connection, share(pong_for(peer)));
}

void Leader::acknowledge(Session& session, std::int64_t received) {
    session.outbox.acknowledge(received);
    if (!session.owed || session.outbox.acknowledged() < *session.owed) return;
    session.owed.reset();
    --owing_;
}

void Leader::hear(int launcher) {
    Peer& peer = peers_[launcher];
    peer.silent_ticks = 0;
    if (peer.mentioned) self_.say(fmt::format("launcher {} on {} answers again", launcher, peer.host));
    peer.mentioned = false;
}

Pong Leader::pong_for(Peer& peer) const {
    peer.unanswered_ticks = 0;
    peer.session->acknowledged = peer.session->received;
    return {peer.asked, timestamp_of(self_.now), has_lease(), peer.session->received};
}

Status Leader::status_for(const Peer& peer) const {
    return {.term = self_.term, .leader = self_.contact, .leads = true, .ended_session = peer.ended_session};
}

void Leader::on_progress(ConnectionId connection) {
    const int launcher = launcher_on(connection);
    if (launcher != kNoLauncher && peers_[launcher].session) hear(launcher);
}

void Leader::on_broken(ConnectionId connection) {
    if (const auto entry = by_connection_.extract(connection)) peers_[entry.mapped()].connection = 0;
}

void Leader::on_hung_up(LauncherId id) {
    const auto found = by_id_.find(id);
    if (found == by_id_.end()) return;
    Peer& peer = peers_[found->second];
    if (!peer.session || peer.exited_at) return;
    // If its promise has expired, the follower may have helped to elect another leader before it exited, so
    // it must still be counted as a voter.
    peer.exited_in_session = self_.now < peer.session->promise_until;
    if (peer.session->finished) {
        members_[found->second].exited = peer.exited_in_session;
        return lose({found->second}, "it has left");
    }
    peer.exited_at = self_.now + kExitWait;
    hung_up_.push_back(found->second);
}

// The deadline is a little later than the first hung-up follower requires, so that launchers which exit
// together are lost in one batch.
std::optional<Time> Leader::deadline() const {
    if (hung_up_.empty()) return std::nullopt;
    const std::optional<Time>& first = peers_[hung_up_.front()].exited_at;
    return first ? *first + kExitWait / 4 : self_.now;
}

void Leader::review() {
    std::vector<int> exited;
    if (const auto due = deadline(); due && *due <= self_.now) {
        for (; !hung_up_.empty() && peers_[hung_up_.front()].exited_at <= self_.now; hung_up_.pop_front()) {
            const int launcher = hung_up_.front();
            if (!std::exchange(peers_[launcher].exited_at, std::nullopt)) continue;
            members_[launcher].exited = peers_[launcher].exited_in_session;
            exited.push_back(launcher);
        }
    }
    lose(exited, "its process has ended");
    if (!has_lease() && promises_missing_ <= 0) count_quorum();
}

void Leader::count_quorum() {
    if (!needs_quorum_) return;
    const auto promise_of = [this](int launcher) {
        const std::optional<Session>& session = peers_[launcher].session;
        return launcher == self_.launcher ? Time::max() : session ? session->promise_until : Time::min();
    };
    const bool was_waiting = waits_for_promises_;
    lease_until_ = quorum_lease(members_, promise_of);
    waits_for_promises_ = !has_lease();
    promises_missing_ =
        votes_missing(members_, Quorum::half, [&](int launcher) { return self_.now < promise_of(launcher); });
    if (!was_waiting || !has_lease()) return;
    for (Peer& peer : peers_) {
        if (peer.session && peer.connection != 0) self_.send(peer.connection, share(pong_for(peer)));
    }
}

void Leader::tick(bool hurries) {
    urgent_ = true;
    const auto is_in_touch = [this](int launcher) {
        return members_[launcher].present && peers_[launcher].silent_ticks < kTicksUntilStepDown;
    };
    const Duration limit = hurries ? std::min(self_.rules.timeout, kSilenceWhileEnding) : self_.rules.timeout;
    const int most_ticks =
        limit == self_.rules.timeout ? kTicksUntilGivenUp : self_.rules.ticks_in(limit) + 1;
    std::vector<int> silent;
    // While a change of voters is due or under way, some voters may not be present, and this loop skips
    // those.
    bool all_voters_answer = !voters_are_stale_ && !joint_;
    for (int launcher = 0; launcher < size(); ++launcher) {
        Peer& peer = peers_[launcher];
        if (!members_[launcher].present || launcher == self_.launcher) continue;
        if (++peer.silent_ticks >= most_ticks) silent.push_back(launcher);
        all_voters_answer &= is_in_touch(launcher);
        if (!peer.session) continue;
        // The follower's pings are queued behind a long message. Send a Pong anyway, so that it does not
        // conclude that the leader is silent.
        if (++peer.unanswered_ticks > 1 && peer.silent_ticks == 1 && peer.connection != 0)
            self_.send(peer.connection, share(pong_for(peer)));
        if (limit > kSilenceToMention && peer.silent_ticks == self_.rules.ticks_in(kSilenceToMention) + 1) {
            peer.mentioned = true;
            self_.say(
                fmt::format("launcher {} on {} has been silent for {}; it is given up after {} "
                            "(--link-timeout)",
                            launcher, peer.host, duration_text(kSilenceToMention), duration_text(limit)));
        }
    }
    lose(silent, "silent for " + duration_text(limit));
    if (needs_quorum_)
        lost_quorum_ = !all_voters_answer && votes_missing(members_, Quorum::half, is_in_touch) > 0;
    if (!has_lease()) count_quorum();
}

void Leader::lose(const std::vector<int>& launchers, const std::string& why) {
    if (launchers.empty()) return;
    for (const int launcher : launchers) {
        Peer& peer = peers_[launcher];
        members_[launcher].present = false;
        if (!peer.session) continue;
        end_session(peer);
        if (peer.connection != 0 && !finish_) self_.send(peer.connection, share(status_for(peer)));
    }
    if (finish_) {
        if (sessions_ == 0) self_.effects.emplace_back(AllLeft{});
        return;
    }
    voters_are_stale_ = true;
    changed_ |= replicates_job_;
    inbox_.emplace_back(Hub::Lost{launchers, why});
    count_quorum();
}

std::vector<ConnectionId> Leader::step_down() {
    std::vector<ConnectionId> connections;
    for (const Peer& peer : peers_) {
        if (peer.connection != 0) connections.push_back(peer.connection);
    }
    self_.effects.emplace_back(net::Send{connections, share(Status{self_.term})});
    return connections;
}

// Replicating the state, and sending the hub's orders after the state that they depend on.

void Leader::note_outcome(const Finish& outcome) {
    if (outcome_ && outcome_->code == outcome.code) return;
    outcome_ = outcome;
    changed_ = urgent_ = true;
}

// A leader that does not listen for connections is the job's only launcher, and has nobody to replicate to.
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

// Takes the next step of joint consensus. The previous step must have been committed.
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

// Candidates that are still present stay on the list, so that launchers with an older state can still find
// them. New candidates are spread over the job, because neighbouring launchers tend to share a rack.
void Leader::choose_candidates() {
    constexpr std::ptrdiff_t kMaxCandidates = 8;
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
    const std::ptrdiff_t count = std::min(kMaxCandidates - std::ssize(candidates_), std::ssize(others));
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
        // The first voters are added in a joint-consensus step of their own, so that nobody can be elected
        // until all launchers know the candidates.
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
    if (to_own && finish != nullptr && !finish->job_goes_on) announce_end(*finish);
    if (to_own) self_.effects.emplace_back(Execute{send.message});
}

// Sends JobEnded to the launchers that did not get the Finish. A launcher that the leader gave up on may only
// have been paused, and will read the message when it resumes.
void Leader::announce_end(const Finish& finish) {
    finish_ = finish;
    needs_quorum_ = lost_quorum_ = false;
    lease_until_ = Time::max();
    net::Send send{.message = share(JobEnded{finish})};
    for (Peer& peer : peers_) {
        if (peer.session && peer.session->finished) continue;
        if (peer.session) peer.session->finished = true;
        if (peer.connection != 0) send.connections.push_back(peer.connection);
    }
    if (!send.connections.empty()) self_.effects.emplace_back(std::move(send));
    if (sessions_ == 0) self_.effects.emplace_back(AllLeft{});
}

}  // namespace rankrun::launcher
