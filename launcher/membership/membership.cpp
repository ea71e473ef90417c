// The phases, and the hub. What comes from the network is in membership_network.cpp.
#include "membership/membership.hpp"

#include <fmt/core.h>
#include <utility>

#include "job/trace.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// "0-3,7"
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

Membership::Membership(const JobSpec& spec, Settings settings, Time now)
    : spec_(spec), settings_(std::move(settings)), began_(now) {
    self_.now = now;
    if (settings_.leader || settings_.open || settings_.hub.launchers > 1)
        next_tick_ = now + self_.rules.tick();
    if (settings_.leader) {
        routes_.add(*settings_.leader);
        return;
    }
    phase_ = Phase::leading;
    leader_.emplace(self_, settings_.hub.launchers, settings_.open);
    hub_.emplace(spec, settings_.hub, now);
}

Membership::Effects Membership::step(Time now, const std::function<void()>& action) {
    self_.now = now;
    if (leader_) leader_->review();
    action();
    if (leader_) run_hub();
    if (is_in_doubt() != held_ && phase_ != Phase::detaching && phase_ != Phase::done) {
        held_ = !held_;
        self_.effects.emplace_back(HoldRanks{held_});
        if (!held_) routes_.keep_only(follower_ ? &follower_->route() : nullptr);
    }
    if (follower_) follower_->release_orders();
    for (const Effect& effect : self_.effects) {
        const auto* const obey = std::get_if<Obey>(&effect);
        const auto* const last = obey != nullptr ? std::get_if<Finish>(&obey->order().message) : nullptr;
        // A leader stays until the others have left.
        if (last != nullptr && (!leader_ || last->job_goes_on)) phase_ = Phase::done;
    }
    if (phase_ == Phase::done) {
        follower_.reset();
        leader_.reset();
        hub_.reset();
    }
    return std::exchange(self_.effects, {});
}

bool Membership::is_in_doubt() const {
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
            // A successor's report tells how the ranks ended. No other hub believes generation 0 by then.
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
        if (farewell_) return finish(*farewell_);
        if (loss_.is_final || stopping_) return give_up(loss_.text);
        searching_ticks_ = 0;
        election_.emplace(self_, visitors_, routes_);
        dial_candidates();
        for (const Route& route : routes_.all()) greet(route);
        lead(election_->review());
    });
}

void Membership::tick() {
    constexpr int kTicksOfAVisit = 8;  // a visitor greets once a tick
    next_tick_ = self_.now + self_.rules.tick();
    for (auto next = visitors_.begin(); next != visitors_.end();) {
        const auto visitor = next++;
        if (++visitor->second.silent_ticks < kTicksOfAVisit) continue;
        self_.abort(visitor->first);
        visitors_.erase(visitor);
    }
    routes_.tick();
    if (is_in_doubt()) dial_candidates();
    for (const Route& route : routes_.all()) greet(route);

    if (leader_) {
        // No attempt follows an interrupted job, so no lease need run out. But a voter's must.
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
    // With a lease, it knows that the leader had committed nothing without it.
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
        visitors_[connection].hello.purpose = Hello::Purpose::ask;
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
        farewell_ = finish;
    } else {
        self_.effects.emplace_back(Obey{share(Stamped<Order>{0, finish})});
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
    successors_spec_ = succession.job.rules.applied_to(spec_);
    hub_.emplace(*successors_spec_, std::move(settings), self_.now);
    const Elected elected{self_.term, self_.launcher, succession.job.job_id, succession.job.ranks(),
                          succession.job.rules};
    hub_->succeed(std::move(succession), self_.now);
    self_.effects.emplace_back(elected);
    self_.effects.emplace_back(Attached{self_.launcher});
    for (const SharedMessage& event : std::exchange(unsent_, {}))
        leader_->inbox().emplace_back(Hub::Received{self_.launcher, std::get<Stamped<Event>>(*event)});
    std::erase_if(visitors_, [this](const auto& entry) {
        return entry.second.hello.purpose == Hello::Purpose::join &&
               leader_->admit(entry.first, entry.second.hello);
    });
}

// Without a lease the hub gets no input, since another may be leading.
void Membership::run_hub() {
    const auto job_state = [this] { return hub_->state(self_.now); };
    std::deque<Hub::Input>& inbox = leader_->inbox();
    while (!inbox.empty() && leader_->has_lease()) {
        Hub::Input input = std::move(inbox.front());
        inbox.pop_front();
        if (const auto* const received = std::get_if<Hub::Received>(&input);
            received != nullptr && spec_.trace) {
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
                        if (spec_.trace && !content.launchers.empty()) {
                            trace(fmt::format("to {}: {}", launchers_text(content.launchers),
                                              trace_text(content.order.message)));
                        }
                        leader_->send(std::move(content));
                    } else if constexpr (std::is_same_v<Kind, Hub::StateChanged>) {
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
    if (spec_.trace)
        self_.say(fmt::format("{:.3f} {}", std::chrono::duration<double>(self_.now - began_).count(), text));
}

}  // namespace rankrun::launcher
