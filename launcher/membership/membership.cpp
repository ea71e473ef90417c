
#include "membership/membership.hpp"

#include <fmt/core.h>
#include <utility>

#include "job/trace.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// Formats launcher numbers as ranges, such as "0-3,7".
std::string launchers_text(const std::vector<int>& launchers) {
    std::string text;
    for (std::size_t first = 0, last = 0; first < launchers.size(); first = ++last) {
        while (last + 1 < launchers.size() && launchers[last + 1] == launchers[last] + 1) ++last;
        text += fmt::format("{}{}", text.empty() ? "" : ",", launchers[first]);
        if (last > first) text += fmt::format("-{}", launchers[last]);
    }
    return text;
}

}  // namespace

Membership::Membership(const HubOptions& options, Settings settings, Time now)
    : options_(options), settings_(std::move(settings)), began_(now) {
    self_.now = now;
    if (settings_.leader || settings_.open || settings_.hub.launchers > 1)
        next_tick_ = now + self_.rules.tick();
    if (settings_.leader) {
        routes_.add(*settings_.leader);
        return;
    }
    phase_ = Phase::leading;
    leader_.emplace(self_, settings_.hub.launchers, settings_.open);
    hub_.emplace(options, settings_.hub, now);
}

Membership::Effects Membership::step(Time now, const std::function<void()>& action) {
    self_.now = now;
    if (leader_) leader_->review();
    action();
    if (leader_) run_hub();
    if (has_expired_lease() != held_ && phase_ != Phase::detaching && phase_ != Phase::done) {
        held_ = !held_;
        self_.effects.emplace_back(HoldRanks{held_});
        if (!held_) routes_.keep_only(follower_ ? &follower_->route() : nullptr);
    }
    if (follower_) follower_->release_orders();
    for (const Effect& effect : self_.effects) {
        const auto* const execute = std::get_if<Execute>(&effect);
        const auto* const last =
            execute != nullptr ? std::get_if<Finish>(&execute->order().message) : nullptr;
        // When the job ends, the leader stays until its followers have left.
        if (last != nullptr && (!leader_ || last->job_goes_on)) phase_ = Phase::done;
    }
    if (phase_ == Phase::done) {
        follower_.reset();
        leader_.reset();
        hub_.reset();
    }
    return std::exchange(self_.effects, {});
}

bool Membership::has_expired_lease() const {
    return leader_ ? !leader_->has_lease() : follower_ && self_.rules.leases && !follower_->has_lease();
}

std::optional<Time> Membership::deadline() const {
    if (phase_ == Phase::done) return std::nullopt;
    if (!leader_) return earliest({next_tick_, leader_exited_at_});
    return earliest(
        {next_tick_, leader_->deadline(), leader_->has_lease() ? hub_->deadline() : std::nullopt});
}

Membership::Effects Membership::wake(Time now) {
    return step(now, [this] {
        if (phase_ == Phase::done) return;
        if (leader_exited_at_ && *leader_exited_at_ <= self_.now) on_leader_exit();
        if (next_tick_ && *next_tick_ <= self_.now) tick();
        if (!leader_ || !leader_->has_lease()) return;
        if (const auto due = hub_->deadline(); due && *due <= self_.now)
            leader_->inbox().emplace_back(Tick{});
    });
}

Membership::Effects Membership::handle(const net::Input& input, Time now) {
    return step(now, [&] {
        if (phase_ != Phase::done) std::visit([this](const auto& content) { this->take(content); }, input);
    });
}

Membership::Effects Membership::send(Stamped<Event> event, Time now) {
    return step(now, [&] {
        stopping_ |= std::holds_alternative<StopRequest>(event.message);
        if (leader_) {
            leader_->inbox().emplace_back(Hub::Received{self_.launcher, std::move(event)});
        } else if (follower_) {
            follower_->send(share(std::move(event)));
        } else if (phase_ == Phase::seeking && stopping_) {
            give_up(loss_.text);
        } else if (phase_ == Phase::joining || std::holds_alternative<RankEnded>(event.message)) {
            // Keep the event for the next leader, so that a successor's report shows how the ranks ended.
            // Only a hub that has not yet laid out any ranks accepts generation 0, so any other hub ignores a
            // stale RankEnded.
            unsent_.push_back(share(Stamped<Event>{0, std::move(event.message)}));
        }
    });
}

Membership::Effects Membership::tell_hub(Hub::Input input, Time now) {
    return step(now, [&] {
        if (leader_) leader_->inbox().push_back(std::move(input));
    });
}

Membership::Effects Membership::ranks_are_gone(Time now) {
    return step(now, [this] {
        if (phase_ != Phase::detaching) return;
        phase_ = Phase::seeking;
        held_ = false;
        if (job_ended_) return finish(*job_ended_);
        if (loss_.is_final || stopping_) return give_up(loss_.text);
        searching_ticks_ = 0;
        election_.emplace(self_, callers_, routes_);
        dial_candidates();
        for (const Route& route : routes_.all()) greet(route);
        lead(election_->review());
    });
}

void Membership::tick() {
    // A peer without a session sends a Hello on every tick. It is dropped after this many ticks of silence.
    constexpr int kMaxSilentTicks = 8;
    next_tick_ = self_.now + self_.rules.tick();
    for (auto next = callers_.begin(); next != callers_.end();) {
        const auto caller = next++;
        if (++caller->second.silent_ticks < kMaxSilentTicks) continue;
        self_.abort(caller->first);
        callers_.erase(caller);
    }
    routes_.tick();
    if (has_expired_lease()) dial_candidates();
    for (const Route& route : routes_.all()) greet(route);

    if (leader_) {
        // An interrupted job starts no further attempt, so the leader need not wait for a silent follower's
        // lease to expire. Under --failover it must still wait, because the follower is a voter.
        leader_->tick(hub_->is_interrupted() && !self_.rules.failover);
        if (leader_->has_lost_quorum()) step_down("is in touch with too few of the job's launchers to go on");
    } else if (follower_) {
        tick_follower();
    } else if (has_no_leader()) {
        tick_search();
    }
}

void Membership::tick_follower() {
    follower_->tick();
    const LinkRules& rules = self_.rules;
    const int silent = follower_->silent_ticks(),
              most = rules.leases ? kTicksUntilFollowerLeaves : kTicksUntilGivenUp;
    if (silent >= most || (stopping_ && silent > rules.ticks_in(kSilenceWhileEnding))) {
        const auto silence = std::chrono::round<Duration>(std::min(silent, kTicksPerTimeout) * rules.tick());
        lose_leader("silent for " + duration_text(silence), /*is_final=*/!rules.leases);
    } else if (settings_.speaks && rules.timeout > kSilenceToMention &&
               silent == rules.ticks_in(kSilenceToMention) + 1) {
        follower_->mentioned = true;
        self_.say(fmt::format("on {}: {} has been silent for {}; it is given up after {} (--link-timeout)",
                              self_.host, follower_->leader_name(), duration_text(kSilenceToMention),
                              duration_text(rules.timeout)));
    }
}

void Membership::tick_search() {
    const LinkRules& rules = self_.rules;
    const Duration patience = kTimeoutsToRejoin * rules.timeout;
    ++searching_ticks_;
    if (phase_ == Phase::joining) {
        const Duration limit = answered_  ? std::max(settings_.hub.arrival_limit, 2 * rules.timeout)
                               : reached_ ? settings_.hub.arrival_limit
                                          : settings_.dial_limit;
        if (searching_ticks_ >= rules.ticks_in(limit)) give_up(loss_.text);
        return;
    }
    if (searching_ticks_ >= rules.ticks_in(rules.leases ? patience : rules.timeout))
        return give_up(fmt::format("{}, and found no way back into the job", loss_.text));
    if (searching_ticks_ == kTicksPerTimeout / 3 && rules.leases) {
        self_.say(fmt::format("on {}: {}; no rank runs here, and this launcher tries to rejoin for up to {}",
                              self_.host, loss_.text, duration_text(patience)));
    }
    lead(election_->tick());
}

void Membership::greet(const Route& route) {
    if (!route.is_open()) return;
    const bool is_leaders = follower_ && &follower_->route() == &route;
    if ((is_leaders && follower_->is_welcomed()) || phase_ == Phase::detaching) return;
    self_.send(route.connection, share(Hello{.purpose = is_leaders        ? Hello::Purpose::resume
                                                        : has_no_leader() ? Hello::Purpose::join
                                                                          : Hello::Purpose::ask,
                                             .id = self_.id,
                                             .launcher = self_.launcher,
                                             .node_rank = self_.node_rank,
                                             .host = self_.host,
                                             .contact = self_.contact,
                                             .term = self_.term,
                                             .session = session_,
                                             .received = is_leaders ? follower_->received() : 0,
                                             .asked = timestamp_of(self_.now)}));
}

void Membership::dial_candidates() {
    for (const Contact& candidate : self_.candidates) {
        if (!self_.contact || !self_.contact->is_same(candidate)) routes_.add(candidate);
    }
}

void Membership::lose_leader(const std::string& why, bool is_final) {
    detach({fmt::format("lost {} ({})", follower_->leader_name(), why), is_final}, self_.rules.leases);
}

void Membership::on_leader_exit() {
    Loss loss{.text = follower_ ? fmt::format("lost {} (its process has ended)", follower_->leader_name())
                                : loss_.text,
              .is_final = self_.candidates.size() < 2,
              .leader_exited = true};
    // If this follower held a lease when the leader exited, the leader cannot have committed anything without
    // it.
    if (exited_in_session_ && self_.has_job_state() && self_.state()->version.term == self_.term)
        self_.exited.insert(self_.state()->members.at(self_.state()->leader).id);
    forget_hang_up();
    const bool job_may_go_on = !loss.is_final || (self_.rules.leases && !exited_in_session_);
    if (follower_) return detach(std::move(loss), job_may_go_on);
    loss_ = std::move(loss);
    if (loss_.is_final && has_no_leader()) give_up(loss_.text);
}

void Membership::step_down(const std::string& why) {
    for (const ConnectionId connection : leader_->step_down())
        callers_[connection].hello.purpose = Hello::Purpose::ask;
    leader_.reset();
    hub_.reset();
    detach({fmt::format("launcher {} {} (--failover)", self_.launcher, why)}, /*kills=*/true);
}

void Membership::detach(Loss loss, bool kills) {
    phase_ = Phase::detaching;
    follower_.reset();
    loss_ = std::move(loss);
    ++session_;
    self_.effects.emplace_back(Detached{kills});
}

void Membership::give_up(const std::string& why) {
    self_.effects.emplace_back(GaveUp{why, self_.state() != nullptr ? self_.state()->outcome : std::nullopt,
                                      phase_ == Phase::joining});
    phase_ = Phase::done;
}

void Membership::finish(const Finish& finish) {
    if (leader_) step_down("has been succeeded");
    if (follower_) lose_leader("the job is over", /*is_final=*/true);
    if (phase_ == Phase::detaching) {
        job_ended_ = finish;
    } else {
        self_.effects.emplace_back(Execute{share(Stamped<Order>{0, finish})});
    }
}

void Membership::lead(std::optional<ReplicatedState> state) {
    if (!state) return;
    phase_ = Phase::leading;
    election_.reset();
    forget_hang_up();
    settings_.leader.reset();
    routes_.keep_only(nullptr);
    Hub::Succession succession{.job = *state->job, .outcome = state->outcome, .predecessor = state->leader};
    succession.why = loss_.leader_exited ? "its process has ended" : "it lost touch with the others";
    leader_.emplace(self_, std::move(*state), settings_.open);
    for (int launcher = 0; launcher < leader_->size(); ++launcher)
        succession.awaited.push_back(leader_->is_present(launcher));

    Hub::Settings settings = settings_.hub;
    settings.own = self_.launcher;
    settings.launchers = leader_->size();
    successors_options_ = succession.job.rules.applied_to(options_);
    hub_.emplace(*successors_options_, std::move(settings), self_.now);
    const Elected elected{self_.term, self_.launcher, succession.job.job_id, succession.job.ranks(),
                          succession.job.rules};
    hub_->succeed(std::move(succession), self_.now);
    self_.effects.emplace_back(elected);
    self_.effects.emplace_back(Attached{self_.launcher});
    for (const SharedMessage& event : std::exchange(unsent_, {}))
        leader_->inbox().emplace_back(Hub::Received{self_.launcher, std::get<Stamped<Event>>(*event)});
    std::erase_if(callers_, [this](const auto& entry) {
        return entry.second.hello.purpose == Hello::Purpose::join &&
               leader_->admit(entry.first, entry.second.hello);
    });
}

// The hub gets no input while the leader has no lease, because another launcher may have been elected.
void Membership::run_hub() {
    const auto job_state = [this] { return hub_->state(self_.now); };
    std::deque<Hub::Input>& inbox = leader_->inbox();
    while (!inbox.empty() && leader_->has_lease()) {
        Hub::Input input = std::move(inbox.front());
        inbox.pop_front();
        if (const auto* const received = std::get_if<Hub::Received>(&input);
            received != nullptr && options_.verbosity.trace) {
            trace(fmt::format("from {}: {}", received->launcher, trace_text(received->event.message)));
        } else if (const auto* const arrived = std::get_if<Hub::Arrived>(&input)) {
            leader_->note_arrival(arrived->launcher);
            trace(fmt::format("from {}: Arrival host={}", arrived->launcher, arrived->host));
        } else if (const auto* const lost = std::get_if<Hub::Lost>(&input)) {
            trace(fmt::format("lost {}: {}", launchers_text(lost->launchers), lost->why));
        }
        for (Hub::Output& output : hub_->handle(std::move(input), self_.now)) {
            std::visit(
                [this]<class Kind>(Kind& content) {
                    if constexpr (std::is_same_v<Kind, Hub::Send>) {
                        if (options_.verbosity.trace && !content.launchers.empty()) {
                            trace(fmt::format("to {}: {}", launchers_text(content.launchers),
                                              trace_text(content.order.message)));
                        }
                        leader_->send(std::move(content));
                    } else if constexpr (std::is_same_v<Kind, HubOutputs::StateChanged>) {
                        leader_->note_job_change();
                    } else {
                        self_.effects.emplace_back(std::move(content));
                    }
                },
                output);
        }
        if (const Finish* const outcome = hub_->outcome()) leader_->note_outcome(*outcome);
    }
    leader_->flush(job_state);
}

void Membership::trace(const std::string& text) {
    if (options_.verbosity.trace)
        self_.say(fmt::format("{:.3f} {}", std::chrono::duration<double>(self_.now - began_).count(), text));
}

// Handling network inputs and messages from other launchers.

void Membership::take(const net::Opened& opened) {
    Route* const route = routes_.find(opened.connection);
    if (route == nullptr) return;
    reached_ = true;
    routes_.on_opened(*route);
    if (follower_ && route == &follower_->route()) follower_->on_reconnect();
    if (route == hung_up_) forget_hang_up();
    greet(*route);
}

void Membership::take(const net::DialFailed& failed) {
    Route* const route = routes_.find(failed.connection);
    if (route == nullptr) return;
    route->dialing = 0;
    route->refused = failed.refused;
    if (route == hung_up_ && failed.refused) on_leader_exit();
    if (phase_ == Phase::joining && !reached_) return give_up("");

    // A refused connection may also be caused by a firewall. So this launcher stops searching only if it saw
    // the leader exit, and either has the exit code or has no other launcher to try.
    const bool has_outcome = self_.state() != nullptr && self_.state()->outcome;
    const bool is_over = loss_.leader_exited && (has_outcome || routes_.all().size() == 1);
    if (phase_ == Phase::seeking && is_over && callers_.empty() && searching_ticks_ > 0 &&
        std::ranges::all_of(routes_.all(), &Route::refused))
        give_up(loss_.text + ", and found no other to take over");
}

void Membership::take(const net::Progress& progress) {
    if (progress.connection < 0) {
        if (leader_) leader_->on_progress(progress.connection);
        if (callers_.contains(progress.connection)) callers_[progress.connection].silent_ticks = 0;
    } else if (Route* const route = routes_.find(progress.connection)) {
        reached_ = true;
        routes_.on_heard(*route, progress.connection);
        if (follower_ && follower_->is_welcomed() && progress.connection == follower_->route().connection)
            follower_->hear();
    }
}

void Membership::take(const net::Broken& broken) {
    if (broken.connection < 0) {
        if (leader_) leader_->on_broken(broken.connection);
        callers_.erase(broken.connection);
    } else if (Route* const route = routes_.find(broken.connection)) {
        if (follower_ && route == &follower_->route()) follower_->on_reconnect();
        routes_.on_broken(*route);
    }
}

void Membership::take(const net::HungUp& hung_up) {
    if (hung_up.connection == 0) {
        if (leader_) leader_->on_hung_up(hung_up.id);
        return;
    }
    Route* const route = routes_.find(hung_up.connection);
    if (route == nullptr) return;
    take(net::Broken{hung_up.connection});
    if (hung_up_ != nullptr || !settings_.leader || !route->contact.is_same(*settings_.leader)) return;
    hung_up_ = route;
    leader_exited_at_ = self_.now + kExitWait;
    exited_in_session_ = follower_ && follower_->has_lease();
}

void Membership::forget_hang_up() {
    hung_up_ = nullptr;
    leader_exited_at_.reset();
}

void Membership::take(const net::Received& received) {
    const Message& message = *received.message;
    if (received.connection > 0) {
        Route* const route = routes_.find(received.connection);
        if (route == nullptr) return;
        // An order or a state shows only that the leader's messages arrive here, not that the leader receives
        // ours.
        if (!std::holds_alternative<Stamped<Order>>(message) &&
            !std::holds_alternative<ReplicatedState>(message))
            routes_.on_heard(*route, received.connection);
        on_reply(*route, received.message);
    } else if (const auto* const hello = std::get_if<Hello>(&message)) {
        on_hello(received.connection, *hello);
    } else if (const auto* const vote = std::get_if<Vote>(&message); vote != nullptr && election_) {
        lead(election_->on_vote(received.connection, *vote));
    } else if (leader_) {
        leader_->receive(received.connection, message);
    }
}

void Membership::on_hello(ConnectionId connection, const Hello& hello) {
    if (leader_ && hello.term > self_.term && !leader_->finish()) step_down("has been outvoted");
    if (leader_ && leader_->admit(connection, hello)) {
        callers_.erase(connection);
        return;
    }
    const bool had_pre_voted =
        callers_.contains(connection) && callers_[connection].hello.purpose == Hello::Purpose::join;
    Caller& caller = callers_[connection];
    caller.hello = hello;
    caller.silent_ticks = 0;
    if (leader_) return;
    self_.send(connection, share(Status{self_.term, follower_ ? settings_.leader : std::nullopt}));
    if (election_ && hello.purpose == Hello::Purpose::join && !had_pre_voted)
        lead(election_->on_pre_vote(connection));
}

void Membership::on_reply(Route& route, const SharedMessage& message) {
    answered_ = true;
    if (const auto* const welcome = std::get_if<Welcome>(message.get())) {
        on_welcome(route, *welcome);
    } else if (const auto* const status = std::get_if<Status>(message.get())) {
        on_status(route, *status);
    } else if (const auto* const refusal = std::get_if<Refusal>(message.get())) {
        on_refusal(route, *refusal);
    } else if (const auto* const ended = std::get_if<JobEnded>(message.get())) {
        finish(ended->finish);
    } else if (const auto* const request = std::get_if<RequestVote>(message.get())) {
        if (election_) election_->answer(route.connection, *request);
    } else if (follower_ && &route == &follower_->route()) {
        follower_->receive(message);
    }
}

void Membership::on_welcome(Route& route, const Welcome& welcome) {
    if (welcome.session != session_) return;
    if (has_no_leader() && welcome.term < self_.term) {
        // This leader's term is out of date. Send a Hello that begins a new session and tells it of the newer
        // term.
        ++session_;
        return greet(route);
    }
    if (has_no_leader()) {
        phase_ = Phase::following;
        election_.reset();
        forget_hang_up();
        self_.term = welcome.term;
        self_.launcher = welcome.launcher;
        if (welcome.rules.timeout != self_.rules.timeout) next_tick_ = self_.now + welcome.rules.tick();
        self_.rules = welcome.rules;
        settings_.leader = route.contact;
        routes_.keep_only(&route);
        follower_.emplace(self_, route, welcome.leader);
        for (SharedMessage& event : std::exchange(unsent_, {})) follower_->send(std::move(event));
        self_.effects.emplace_back(Attached{welcome.launcher});
    }
    if (follower_ && &route == &follower_->route()) follower_->on_welcome(welcome);
}

void Membership::on_status(Route& route, const Status& status) {
    const bool is_newer = status.leader && status.term > self_.term;
    if (follower_ && &route == &follower_->route()) {
        lose_leader(status.leads ? "it had given this launcher up" : "it has stepped down",
                    /*is_final=*/false);
    } else if (follower_ && is_newer) {
        lose_leader("another has been elected", /*is_final=*/false);
    } else if (leader_ && is_newer && !leader_->finish()) {
        step_down("has been succeeded");
    } else if (has_no_leader() && status.ended_session == session_) {
        ++session_;
        greet(route);
    }
    if (follower_ || leader_ || !status.leader || status.term < self_.term) return;
    self_.term = status.term;
    if (!status.leads && !(self_.contact && self_.contact->is_same(*status.leader)))
        routes_.add(*status.leader);
}

void Membership::on_refusal(const Route& route, const Refusal& refusal) {
    if (!has_no_leader()) return;
    loss_.text = fmt::format("cannot join the launcher on {}: {}", route.contact.host, refusal.why);
    const bool is_final = !refusal.rival_asked || (rival_asked_ && rival_asked_ != refusal.rival_asked);
    rival_asked_ = refusal.rival_asked;
    if (is_final) give_up(loss_.text);
}

}  // namespace rankrun::launcher
