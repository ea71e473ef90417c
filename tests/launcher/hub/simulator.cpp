#include "simulator.hpp"

#include <algorithm>

namespace simulator {

namespace control = rankrun::control;

Job::Job(unsigned seed, int launchers)
    : random_(seed), launchers_(launchers), failure_odds_(2 + pick(8 * launchers)) {
    spec_.failure = {static_cast<OnFailure>(pick(2) == 0 ? 1 : pick(5)), pick(6)};
    spec_.timeout = pick(5) == 0 ? up_to(60s) : 0s;
    if (pick(4) == 0) spec_.total = 1 + pick(2 * launchers);
    for (int index = 0; index < launchers; ++index) {
        Launcher& launcher = launchers_[index];
        if (pick(std::max(3, launchers / 3)) == 0) launcher.fate = static_cast<Fate>(pick(7));
        if (launcher.fate == Fate::absent && pick(2) == 0) launcher.fate = Fate::frozen;
        if (index == 0 && (launcher.fate != Fate::frozen && launcher.fate != Fate::killed))
            launcher.fate = Fate::sound;
        launcher.trouble_from = now_ + up_to(30s);
        launcher.trouble_until = launcher.trouble_from + up_to(25s);
        if (launcher.fate == Fate::killed) at(launcher.trouble_from, index, [=, this] { leave(index, 137); });
        const Duration delay = launcher.fate == Fate::late     ? up_to(80s)
                               : launcher.fate == Fate::absent ? 1h
                                                               : up_to(50ms);
        at(now_ + (index == 0 ? 0s : delay), index, [=, this] { begin(index); });
    }
    hub_.emplace(spec_, Hub::Settings{"job", "0", launchers, kBeat * kBeatsToArrive, pick(2) == 0}, now_);
    at(now_, 0, [this] { hub_beat(); });
    if (const int index = pick(launchers); pick(8) == 0) {
        at(now_ + up_to(40s), index, [=, this] {
            if (index == 0 || launchers_[index].lease) send(index, StopRequest{143, "got SIGTERM", SIGTERM});
        });
    }
}

std::string Job::run() {
    const Time limit = now_ + 2h;
    while (!agenda_.empty() && broken_.empty() && now_ < limit) {
        auto next = agenda_.extract(agenda_.begin());
        now_ = next.key();
        auto& [index, step] = next.mapped();
        if (troubled(index, Fate::frozen)) {
            at(launchers_[index].trouble_until, index, std::move(step));
        } else if (!launchers_[index].exit_code) {
            step();
        }
        if (agenda_.empty() || agenda_.begin()->first > now_) check_attempts();
    }
    if (broken_.empty()) check_codes();
    return broken_;
}

bool Job::troubled(int index, Fate fate) const {
    const Launcher& launcher = launchers_[index];
    return launcher.fate == fate && launcher.trouble_from <= now_ && now_ < launcher.trouble_until;
}

void Job::at(Time time, int index, Step step) {
    agenda_.emplace(time, std::pair(index, std::move(step)));
}

// TCP doubles its pause after each try, so what met an outage comes up to as long again after its end.
void Job::transmit(int index, bool up, Step step) {
    Launcher& launcher = launchers_[index];
    Time arrives = now_ + (index == 0 ? 0ms : up_to(launcher.fate == Fate::slow ? 900ms : 5ms));
    if (troubled(index, Fate::cut_off))
        arrives = launcher.trouble_until + up_to(std::chrono::ceil<Duration>(launcher.trouble_until - now_));
    Time& latest = up ? launcher.up_arrives : launcher.down_arrives;
    latest = std::max(latest, arrives);
    at(latest, up ? 0 : index, std::move(step));
}

void Job::check_attempts() {
    int running = -1;
    for (int index = 0; std::cmp_less(index, launchers_.size()); ++index) {
        const Launcher& launcher = launchers_[index];
        if (launcher.ranks.empty() || launcher.held || troubled(index, Fate::frozen)) continue;
        if (running >= 0 && launcher.attempt != running) broken_ = "two attempts ran at once";
        running = launcher.attempt;
    }
}

void Job::check_codes() {
    const Launcher& first = launchers_.front();
    for (const Launcher& launcher : launchers_) {
        // An outage of a third of the time-out must not cost it its link.
        const bool brief = launcher.trouble_until - launcher.trouble_from <= 3 * kBeat;
        const bool spared = launcher.fate == Fate::sound || launcher.fate == Fate::slow ||
                            (brief && (launcher.fate == Fate::cut_off || launcher.fate == Fate::frozen));
        // Node 0 may be killed while it waits for the others to leave.
        const auto code = launcher.fate == Fate::killed ? launcher.told_code : launcher.exit_code;
        if (!launcher.exit_code) {
            broken_ = "a launcher never ended";
        } else if (launcher.told_code && first.told_code && code != first.told_code) {
            broken_ = "the launchers disagree on the exit code";
        } else if (!launcher.told_code && spared && launcher.lease && first.fate == Fate::sound) {
            broken_ = "a launcher in good health did not get the exit code";
        }
    }
}

// Node 0.

void Job::feed(Hub::Input input) {
    for (const Hub::Output& output : hub_->handle(std::move(input), now_)) {
        if (const auto* const send = std::get_if<Hub::Send>(&output)) carry_out(*send);
        if (std::holds_alternative<Hub::StopAdmitting>(output)) admitting_ = false;
        if (const auto* const prepare = std::get_if<Hub::Prepare>(&output)) {
            attempts_ = prepare->attempt + 1;
            at(now_ + up_to(pick(4) == 0 ? 15s : 1ms), 0,
               [this, attempt = prepare->attempt] { feed(Hub::Prepared{attempt}); });
        }
    }
    const std::optional<Time> deadline = hub_->deadline();
    if (!deadline || deadline == std::exchange(tick_at_, deadline)) return;
    at(std::max(*deadline, now_), 0, [this] {
        tick_at_.reset();
        feed(Tick{});
    });
}

void Job::carry_out(const Hub::Send& send) {
    for (const int index : send.launchers) {
        if (index > 0 && !launchers_[index].linked) continue;
        transmit(index, false, [index, this, order = send.order] {
            if (index == 0) return obey(0, order);
            launchers_[index].lease->heard();
            launchers_[index].orders.push_back(order);
            review(index);
        });
    }
}

void Job::hub_beat() {
    bool alone = true;
    for (int index = 1; std::cmp_less(index, launchers_.size()); ++index) {
        Launcher& launcher = launchers_[index];
        if (launcher.linked && launcher.silence.beat()) drop(index, "silent");
        if (!launcher.linked) continue;
        alone = false;
        transmit(index, false, [index, this, asked = launcher.latest.asked] {
            launchers_[index].lease->confirm(Time(Clock::duration(asked)), true);
            review(index);
        });
    }
    if (alone && launchers_[0].told_code) return leave(0, *launchers_[0].told_code);
    at(now_ + kBeat, 0, [this] { hub_beat(); });
}

void Job::drop(int index, const char* why) {
    if (!std::exchange(launchers_[index].linked, false)) return;
    transmit(index, false, [=, this] { leave(index, kExitError); });
    feed(Hub::LinkLost{index, why});
}

// Any launcher.

void Job::begin(int index) {
    Launcher& launcher = launchers_[index];
    const std::string host = std::to_string(index);
    if (index > 0) {
        if (!admitting_ || launchers_[0].exit_code) return leave(index, kExitError);
        launcher.lease.emplace(kBeat, now_);
        transmit(index, true, [=, this] {
            launchers_[index].linked = true;
            admitting_ ? feed(Hub::Arrived{index, host}) : drop(index, "too late");
        });
        tick(index);
    }
    send(index, Offer{index, host, host, spec_.total ? 0 : 1 + pick(3)});
}

void Job::tick(int index) {
    Launcher& launcher = launchers_[index];
    const Lease::Duties duties = launcher.lease->tick(now_);
    if (duties.give_up) return leave(index, kExitError);
    if (duties.ping) {
        transmit(index, true, [&launcher, asked = now_.time_since_epoch().count()] {
            launcher.silence.heard();
            launcher.latest = {asked};
        });
    }
    if (duties.probe) probe(index);
    at(now_ + kBeat / Lease::kTicksPerBeat, index, [=, this] { tick(index); });
    review(index);
}

void Job::probe(int index) {
    if (troubled(index, Fate::cut_off)) return;
    at(now_ + up_to(20ms), 0, [index, this, asked = now_] {
        if (!launchers_[index].linked) return;
        launchers_[index].silence.heard();
        at(now_ + up_to(20ms), index, [=, this] {
            launchers_[index].lease->confirm(asked, false);
            review(index);
        });
    });
}

// As Uplink::review() and Agent::on_doubt().
void Job::review(int index) {
    Launcher& launcher = launchers_[index];
    launcher.held = !launcher.lease->valid(now_);
    while (!launcher.exit_code && !launcher.orders.empty() &&
           (!launcher.held || std::holds_alternative<Finish>(launcher.orders.back().message))) {
        const Stamped<Order> order = launcher.orders.front();
        launcher.orders.pop_front();
        obey(index, order);
    }
}

void Job::leave(int index, int code) {
    launchers_[index].exit_code = code;
    launchers_[index].ranks.clear();
    if (index > 0) return transmit(index, true, [=, this] { drop(index, "closed"); });
    for (int other = 1; std::cmp_less(other, launchers_.size()); ++other) {
        if (launchers_[other].lease) transmit(other, false, [=, this] { leave(other, kExitError); });
    }
}

void Job::send(int index, Event event) {
    transmit(index, true,
             [index, this, stamped = Stamped<Event>{launchers_[index].generation, std::move(event)}] {
                 if (index > 0 && !launchers_[index].linked) return;
                 launchers_[index].silence.heard();
                 feed(Hub::Received{index, stamped});
             });
}

void Job::obey(int index, const Stamped<Order>& order) {
    Launcher& launcher = launchers_[index];
    launcher.generation = order.generation;
    const auto* const tell = std::get_if<TellRanks>(&order.message);
    if (const auto* const next = std::get_if<Launch>(&order.message)) {
        next->job == 0 ? launch(index, *next) : get_ready(index, *next);
    } else if (const auto* const start = std::get_if<StartJob>(&order.message)) {
        const Seat& seat = launcher.spawned.at(start->job);
        for (int rank = seat.first_rank; seat.holds(rank); ++rank) start_rank(index, {start->job, rank});
    } else if (const auto* const over = std::get_if<JobOver>(&order.message)) {
        const auto rank = launcher.ranks.lower_bound({over->job, 0});
        if (rank != launcher.ranks.end() && rank->first.job == over->job)
            broken_ = "a job was over while it ran";
        launcher.spawned.erase(over->job);
    } else if (const auto* const respawn = std::get_if<Respawn>(&order.message)) {
        start_rank(index, {0, respawn->rank});
    } else if (const auto* const kill = std::get_if<KillRank>(&order.message)) {
        if (const ProcId id{0, kill->rank}; launcher.ranks.contains(id))
            end_rank(index, id, launcher.ranks[id], Reason::hang);
    } else if (const auto* const fence = std::get_if<Fence>(&order.message)) {
        if (std::count(fence->data.begin(), fence->data.end(), std::to_string(launcher.attempt)) !=
            std::ssize(fence->data))
            broken_ = "a fence held another attempt's data";
    } else if (std::holds_alternative<StopRanks>(order.message)) {
        stop(index);
    } else if (const auto* const finish = std::get_if<Finish>(&order.message)) {
        if (!launcher.ranks.empty()) broken_ = "the job ended while ranks ran";
        launcher.told_code = finish->code;
        if (index > 0) leave(index, finish->code);
    } else if (const auto* const revoke =
                   tell != nullptr ? std::get_if<control::Revoke>(&tell->message) : nullptr) {
        launcher.revoked = revoke->epoch;
        for (const auto& [id, process] : launcher.ranks) {
            if (id.job == 0) send(index, FromRank{id.rank, control::Join{revoke->epoch}});
        }
    }
}

void Job::launch(int index, const Launch& launch) {
    Launcher& launcher = launchers_[index];
    if (!launcher.ranks.empty()) broken_ = "an attempt was launched on top of another";
    launcher.attempt = launch.attempt;
    launcher.stopping = false;
    for (const Seat& seat : launch.layout.seats) {
        if (seat.launcher != index || seat.ranks == 0) continue;
        for (int rank = seat.first_rank; seat.holds(rank); ++rank) start_rank(index, {0, rank});
        send(index, Fence{Protocol::pmix, {{0, kEveryRank}}, {std::to_string(launch.attempt)}});
    }
}

void Job::get_ready(int index, const Launch& launch) {
    const Seat& seat = launchers_[index].spawned[launch.job] = seat_of_launcher(launch.layout, index);
    if (seat.ranks > 0) send(index, JobReady{launch.job, pick(8) == 0 ? "no such program" : ""});
}

void Job::start_rank(int index, ProcId id) {
    Launcher& launcher = launchers_[index];
    if (launcher.stopping) return;
    if (launcher.ranks.contains(id)) broken_ = "a rank ran twice";
    const int process = launcher.ranks[id] = ++processes_;
    if (id.job == 0) send(index, FromRank{id.rank, control::Hello{}});
    if (id.job == 0 && launcher.revoked) send(index, FromRank{id.rank, control::Join{*launcher.revoked}});
    const Reason reason = pick(failure_odds_) == 0 ? Reason::signal : Reason::none;
    at(now_ + up_to(40s), index, [=, this] { end_rank(index, id, process, reason); });
    if (pick(12) != 0) return;
    at(now_ + up_to(20s), index, [=, this] {
        const auto& ranks = launchers_[index].ranks;
        if (ranks.contains(id) && ranks.at(id) == process)
            send(index, Question{0, id, SpawnJob{{{.command = {"child"}, .size = 1 + pick(4)}}}});
    });
}

void Job::end_rank(int index, ProcId id, int process, Reason reason) {
    std::map<ProcId, int>& ranks = launchers_[index].ranks;
    if (!ranks.contains(id) || ranks[id] != process) return;
    ranks.erase(id);
    const int code = reason == Reason::none ? 0 : pick(2) == 0 ? 139 : 143;
    send(index, RankEnded{.job = id.job,
                          .rank = id.rank,
                          .exit_code = code,
                          .reason = reason,
                          .code = code,
                          .last_words = pick(4) == 0 ? "Connection closed by peer" : "",
                          .pmix_fences = 1});
}

// A server's thread can still speak after the ranks are gone, until the next order.
void Job::stop(int index) {
    launchers_[index].stopping = true;
    at(now_ + up_to(launchers_[index].fate == Fate::slow ? 35s : 5s), index, [=, this] {
        for (const auto& [rank, process] : std::map(launchers_[index].ranks))
            end_rank(index, rank, process, Reason::signal);
        send(index, Idle{});
        send(index, Fence{Protocol::pmix, {{0, kEveryRank}}, {std::to_string(launchers_[index].attempt)}});
    });
}

}  // namespace simulator
