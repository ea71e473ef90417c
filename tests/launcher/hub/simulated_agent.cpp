// The model of Uplink, HubLine, the agent and its ranks.
#include "simulator.hpp"

#include <utility>

#include <algorithm>

namespace simulator {

namespace control = rankrun::control;

void Job::begin(int index) {
    if (index > 0)
        return dial(index, index < founders_ ? 0 : latest_hub_, kBeatsToArrive * Lease::kTicksPerBeat);
    open_office(0, std::nullopt);
    offer(0);
}

void Job::dial(int index, int hub, int ticks_left) {
    const Launcher& there = launchers_[hub];
    const bool reached = !blocked(index, hub),
               refused = there.exit_code || (there.office && !there.office->admitting);
    if (ticks_left == 0 || (reached && refused)) return lose_hub(index, false);
    if (reached && there.office && !troubled(hub, Fate::frozen)) return link_up(index, hub);
    at(now_ + kBeat / Lease::kTicksPerBeat, index, [=, this] { dial(index, hub, ticks_left - 1); });
}

void Job::link_up(int index, int hub) {
    Launcher& launcher = launchers_[index];
    const LinkPtr link = launcher.link = std::make_shared<Link>(Link{index, hub});
    launcher.lease.emplace(kBeat, now_);
    launcher.told = 0;
    transmit(link, true,
             [=, this, number = launcher.number, accepted = now_] { admit(link, number, accepted); });
    offer(index);
    tick(link);
}

void Job::tick(const LinkPtr& link) {
    if (!link->at_agent) return;
    Launcher& launcher = launchers_[link->agent];
    const Lease::Duties duties = launcher.lease->tick(now_);
    if (duties.give_up) return lose_hub(link->agent, false);
    if (duties.ping) {
        transmit(link, true, [link, this, ping = Ping{now_.time_since_epoch().count(), launcher.told}] {
            if (link->at_hub) hear(link, link->latest = ping);
        });
    }
    if (duties.probe) probe(link);
    at(now_ + kBeat / Lease::kTicksPerBeat, link->agent, [=, this] { tick(link); });
    review(link->agent);
}

void Job::probe(const LinkPtr& link) {
    if (blocked(link->agent, link->hub)) return;
    at(now_ + up_to(20ms), link->hub,
       [link, this, ping = Ping{now_.time_since_epoch().count(), launchers_[link->agent].told}] {
           if (!link->at_hub) return;
           hear(link, ping);
           at(now_ + up_to(20ms), link->agent,
              [link, this, answer = answer_to(link->hub, ping)] { confirm(link, answer, false); });
       });
}

void Job::confirm(const LinkPtr& link, const Ping& ping, bool on_link) {
    if (!link->at_agent) return;
    Launcher& launcher = launchers_[link->agent];
    launcher.lease->confirm(Time(Clock::duration(ping.asked)), on_link);
    launcher.told = std::max(launcher.told, ping.told);
    review(link->agent);
}

// As Uplink::review() and Agent::on_doubt().
void Job::review(int index) {
    Launcher& launcher = launchers_[index];
    launcher.held = !launcher.lease->valid(now_);
    const auto is_last_word = [](const Order& order) {
        return std::holds_alternative<Finish>(order) || std::holds_alternative<Resigned>(order);
    };
    while (!launcher.exit_code && !launcher.orders.empty() &&
           (!launcher.held || is_last_word(launcher.orders.back().message))) {
        const Stamped<Order> order = launcher.orders.front();
        launcher.orders.pop_front();
        obey(index, launcher.link->hub, order);
    }
}

void Job::lose_hub(int index, bool exited) {
    Launcher& launcher = launchers_[index];
    const Heir* const heir = launcher.succession.next(exited);
    if (heir == nullptr) return leave(index, kExitError);
    close_link(index);
    launcher.ranks.clear();
    launcher.orders.clear();
    launcher.generation = 0;
    launcher.launched_in = -1;
    ++launcher.stops;
    at(now_ + up_to(300ms), index, [this, index, hub = heir->launcher] {
        if (hub != index) return dial(index, hub, kBeatsForHeir * Lease::kTicksPerBeat);
        open_office(index, *launchers_[index].succession.legacy());
        offer(index);
    });
}

void Job::close_link(int index) {
    const LinkPtr link = launchers_[index].link;
    if (link && std::exchange(link->at_agent, false)) transmit(link, true, [=, this] { drop(link, true); });
}

void Job::leave(int index, int code) {
    Launcher& launcher = launchers_[index];
    launcher.exit_code = code;
    launcher.ranks.clear();
    close_link(index);
    if (!launcher.office) return;
    for (const auto& [number, link] : launcher.office->links) drop(link, true);
}

void Job::send(int index, Event event) {
    Launcher& launcher = launchers_[index];
    const Stamped<Event> stamped{launcher.generation, std::move(event)};
    if (launcher.office) return at(now_, index, [=, this] { feed(index, Hub::Received{index, stamped}); });
    if (!launcher.link || !launcher.link->at_agent) return;
    transmit(launcher.link, true, [link = launcher.link, this, stamped] {
        if (!link->at_hub) return;
        link->silence.heard();
        feed(link->hub, Hub::Received{link->number, stamped});
    });
}

void Job::offer(int index) {
    const std::string host = std::to_string(index);
    const Legacy* const legacy = launchers_[index].succession.legacy();
    send(index, Offer{.host = host,
                      .host_id = host,
                      .wanted = spec_.total ? 0 : 1 + index % 3,
                      .heir = Heir{},
                      .attempt = legacy != nullptr ? legacy->attempt : 0});
}

void Job::obey(int index, int hub, const Stamped<Order>& order) {
    Launcher& launcher = launchers_[index];
    launcher.generation = order.generation;
    const auto* const tell = std::get_if<TellRanks>(&order.message);
    if (const auto* const next = std::get_if<Launch>(&order.message)) {
        if (next->job == 0) launcher.attempts_hub = hub;
        next->job == 0 ? launch(index, *next) : get_ready(index, *next);
    } else if (const auto* const start = std::get_if<StartJob>(&order.message)) {
        const Seat& seat = launcher.spawned[start->job];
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
        launcher.told_by = hub;
        if (index != hub) leave(index, finish->code);
    } else if (const auto* const legacy = std::get_if<Legacy>(&order.message)) {
        launcher.succession.learn(*legacy);
    } else if (std::holds_alternative<Resigned>(order.message)) {
        leave(index, kExitError);
    } else if (std::holds_alternative<CheckNode>(order.message)) {
        at(now_ + up_to(5s), index, [=, this, stops = launcher.stops] {
            if (stops == launchers_[index].stops) send(index, Checked{pick(8) == 0 ? "unfit" : ""});
        });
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
    launcher.launched_in = launcher.generation;
    launcher.stopping = false;
    launcher.revoked.reset();
    for (const Seat& seat : launch.layout.seats) {
        if (seat.launcher != launcher.number || seat.ranks == 0) continue;
        if (launcher.attempts_hub > 0) features_.insert("a successor launched");
        if (index >= founders_) features_.insert("a latecomer ran");
        if (launch.replaces) features_.insert("ranks were respawned on a spare");
        if (launch.attempt > 0 && index < founders_ && index >= founders_ - spec_.node_rules.spares)
            features_.insert("a spare ran");
        for (int rank = seat.first_rank; seat.holds(rank); ++rank) start_rank(index, {0, rank});
        if (!launch.replaces)
            send(index, Fence{Protocol::pmix, {{0, kEveryRank}}, {std::to_string(launch.attempt)}});
    }
}

void Job::get_ready(int index, const Launch& launch) {
    const Seat& seat = launchers_[index].spawned[launch.job] =
        seat_of_launcher(launch.layout, launchers_[index].number);
    if (seat.ranks > 0) send(index, JobReady{launch.job, pick(8) == 0 ? "no such program" : ""});
}

void Job::start_rank(int index, ProcId id) {
    Launcher& launcher = launchers_[index];
    if (launcher.stopping) return;
    if (launcher.ranks.contains(id)) broken_ = "a rank ran twice";
    const int process = launcher.ranks[id] = ++processes_;
    if (id.job == 0) send(index, FromRank{id.rank, control::Hello{}});
    if (id.job == 0 && launcher.revoked) send(index, FromRank{id.rank, control::Join{*launcher.revoked}});
    // Or a budget that refills could keep the job going for ever.
    const Reason reason = pick(failure_odds_) == 0 && launcher.attempt < 8 ? Reason::signal : Reason::none;
    // Once a rank has finished, none is respawned.
    const Duration least = spec_.failure.action == OnFailure::respawn && reason == Reason::none ? 30s : 0s;
    at(now_ + least + up_to(40s), index, [=, this] { end_rank(index, id, process, reason); });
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
    at(now_ + up_to(launchers_[index].fate == Fate::slow ? 35s : 5s), index,
       [=, this, stops = ++launchers_[index].stops] {
           if (stops != launchers_[index].stops) return;
           for (const auto& [rank, process] : std::map(launchers_[index].ranks))
               end_rank(index, rank, process, Reason::signal);
           send(index, Idle{});
           if (launchers_[index].launched_in != launchers_[index].generation) return;
           send(index, Fence{Protocol::pmix, {{0, kEveryRank}}, {std::to_string(launchers_[index].attempt)}});
       });
}

}  // namespace simulator
