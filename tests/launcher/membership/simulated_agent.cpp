// The model of the agent and its ranks, around the real Membership.
#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "simulator.hpp"

namespace simulator {

namespace control = rankrun::control;

namespace {

Contact contact_of(int index, int launcher) {
    return {.launcher = launcher,
            .host = std::to_string(index),
            .addresses = {"address"},
            .port = static_cast<std::uint16_t>(index + 1)};
}

}  // namespace

// A latecomer calls the latest leader's desk until that answers, or it has had enough.
void Job::begin(int index) {
    Launcher& launcher = launchers_[index];
    const int leader = index < founders_ ? 0 : latest_leader_;
    const Launcher& there = launchers_[leader];
    if (index >= founders_ && (!there.membership || there.membership->hub() == nullptr || ended_at_)) {
        if (now_ > Time(1h) + 10min) return leave(index, kExitError);
        return at(now_ + 3s, index, [this, index] { begin(index); });
    }
    const std::string host = std::to_string(index);
    launcher.listens = (founders_ > 1 || spec_.is_open()) && (index == 0 || spec_.node_rules.failover);
    spec_.verbosity.trace = verbose;
    launcher.membership = std::make_unique<Membership>(
        spec_,
        Membership::Settings{
            .self = {.id = launcher.id,
                     .launcher = launcher.number,
                     .node_rank = launcher.node_rank,
                     .host = host,
                     .contact =
                         launcher.listens ? std::optional(contact_of(index, launcher.number)) : std::nullopt,
                     .rules = {timeout_, spec_.failure.recovers(), spec_.node_rules.failover}},
            .leader = index == 0 ? std::nullopt : std::optional(contact_of(leader, there.number)),
            .open = spec_.is_open(),
            .dial_limit = 60s,
            .hub = {"job", host, founders_, 60s, pick(2) == 0}},
        now_);
    launcher.was_attached = index == 0;
    call(index, [this](Membership& membership) { return membership.wake(now_); });
    offer(index);
}

void Job::call(int index, const Call& call) {
    Launcher& launcher = launchers_[index];
    if (!launcher.membership) return;
    const bool is_timed = at_scale_ && index == 0 && now_ >= Time(1h) + 5s;
    const Time began = is_timed ? Clock::now() : Time();
    const Membership::Effects effects = call(*launcher.membership);
    const std::optional<Time> deadline = launcher.membership->deadline();
    if (is_timed) leaders_time_ += Clock::now() - began;
    for (const Effect& effect : effects) {
        if (!launcher.exit_code)
            std::visit([&](const auto& content) { this->carry_out(index, content); }, effect);
    }
    if (!deadline || (launcher.wakes_at && launcher.wakes_at <= deadline)) return;
    launcher.wakes_at = deadline;
    at(*deadline, index, [this, index, deadline] {
        if (launchers_[index].wakes_at != deadline) return;
        launchers_[index].wakes_at.reset();
        this->call(index, [this](Membership& membership) { return membership.wake(now_); });
    });
}

void Job::carry_out(int index, const HoldRanks& hold) {
    log(index, hold.held ? "holds its ranks" : "lets its ranks go");
    launchers_[index].held = hold.held;
    ranks_changed_ = true;
}

void Job::carry_out(int index, const Detached& detached) {
    Launcher& launcher = launchers_[index];
    log(index, "detaches");
    if (mild_ && !ended_at_) broken_ = fmt::format("a harmless fault cost launcher {} its ranks", index);
    launcher.was_detached = launcher.stopping = true;
    launcher.generation = 0;
    launcher.launched_in = -1;
    ++launcher.stops;
    if (detached.kills) launcher.ranks.clear();
    at(now_ + up_to(detached.kills ? 300ms : 5s), index, [this, index] {
        launchers_[index].ranks.clear();
        launchers_[index].held = false;
        call(index, [this](Membership& membership) { return membership.ranks_are_gone(now_); });
    });
}

void Job::carry_out(int index, const Attached& attached) {
    Launcher& launcher = launchers_[index];
    log(index, fmt::format("is launcher {}", attached.launcher));
    if (!launcher.was_attached && launcher.node_rank < founders_ && index >= founders_)
        features_.insert("a launcher was started again, and joined");
    launcher.number = attached.launcher;
    launcher.was_attached |= !ended_at_;  // else it has met a deposed leader, and never the job
    if (launcher.was_detached) offer(index);
}

void Job::carry_out(int index, const GaveUp& gave_up) {
    log(index, "gives up: " + gave_up.why);
    launchers_[index].knew_only_node_0 = !launchers_[index].membership->has_successors();
    had_outcome_ |= gave_up.outcome.has_value();
    if (gave_up.outcome) features_.insert("a launcher had the code without a Finish");
    leave(index, gave_up.outcome ? gave_up.outcome->code : kExitError);
}

void Job::carry_out(int index, const Elected& elected) {
    log(index, fmt::format("is elected in term {}", elected.term));
    if (latest_leader_ != 0) features_.insert("a second successor was elected");
    if (index >= founders_) features_.insert("a latecomer was elected");
    latest_leader_ = index;
}

void Job::carry_out(int index, const AllLeft& /*left*/) {
    launchers_[index].alone = true;
    if (launchers_[index].told_code) leave(index, *launchers_[index].told_code);
}

void Job::carry_out(int /*index*/, const Record& record) {
    for (const auto& [name, value] : record.values) {
        const auto* const text = std::get_if<std::string>(&value);
        if (mild_ && text != nullptr && text->starts_with("it is lost"))
            broken_ = "a harmless fault cost a node";
    }
}

// The namespace numbers the attempts of all leaders.
void Job::carry_out(int index, const Hub::Prepare& prepare) {
    const Hub::Prepared prepared{prepare.attempt, {.pmix_namespace = std::to_string(++attempts_)}};
    at(now_ + up_to(!at_scale_ && pick(6) == 0 ? 15s : 1ms), index, [this, index, prepared] {
        call(index, [&](Membership& membership) { return membership.tell_hub(prepared, now_); });
    });
}

void Job::finish(int index, const Finish& finish) {
    Launcher& launcher = launchers_[index];
    if (!launcher.ranks.empty()) broken_ = "the job ended while ranks ran";
    const bool leads = launcher.membership->hub() != nullptr;
    if (finish.job_goes_on) {
        features_.insert(index == latest_leader_ ? "a leader left" : "a follower left");
        return leave(index, finish.code);
    }
    launcher.told_code = finish.code;
    if (!code_) {
        code_ = finish.code;
        ended_at_ = now_;
    }
    if (!leads || launcher.alone) leave(index, finish.code);
}

void Job::leave(int index, int code) {
    Launcher& launcher = launchers_[index];
    log(index, fmt::format("exits with {}", code));
    launcher.exit_code = code;
    launcher.ranks.clear();
    launcher.membership.reset();
    hang_up(index);
}

void Job::terminate(int index) {
    Launcher& launcher = launchers_[index];
    if (!launcher.membership) return leave(index, 143);
    if (launcher.told_to_stop) return;
    launcher.told_to_stop = true;
    send(index, StopRequest{143, "got SIGTERM", SIGTERM});
    for (const auto& [id, process] : launcher.ranks)
        at(now_ + up_to(1s), index,
           [this, index, id = id, process = process] { end_rank(index, id, process, Reason::signal); });
}

void Job::send(int index, Event event) {
    at(now_, index, [this, index, stamped = Stamped<Event>{launchers_[index].generation, std::move(event)}] {
        call(index, [&](Membership& membership) { return membership.send(stamped, now_); });
    });
}

void Job::offer(int index) {
    const std::string host = std::to_string(index);
    send(index, Offer{.host = host, .host_id = host, .wanted = spec_.layout.total ? 0 : 1 + index % 3});
}

void Job::carry_out(int index, const Execute& execute) {
    const Stamped<Order>& order = execute.order();
    Launcher& launcher = launchers_[index];
    launcher.generation = order.generation;
    const auto* const tell = std::get_if<TellRanks>(&order.message);
    if (const auto* const next = std::get_if<Launch>(&order.message)) {
        if (next->job == 0) return launch(index, *next);
        get_ready(index, *next);
    } else if (const auto* const start = std::get_if<StartJob>(&order.message)) {
        const NodeAssignment& node = launcher.spawned[start->job];
        for (int rank = node.first_rank; node.holds(rank); ++rank) start_rank(index, {start->job, rank});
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
    } else if (const auto* const last = std::get_if<Finish>(&order.message)) {
        finish(index, *last);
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
    if (launcher.told_to_stop) return;
    if (!launcher.ranks.empty()) broken_ = "an attempt was launched on top of another";
    launcher.attempt = std::stoi(launch.endpoints.pmix_namespace);
    launcher.launched_in = launcher.generation;
    launcher.stopping = false;
    launcher.revoked.reset();
    if (!first_launch_) first_launch_ = now_;
    // Seats are in the order of their launchers until a spare takes one.
    const std::vector<NodeAssignment>& nodes = launch.layout.nodes;
    auto node = std::ranges::lower_bound(nodes, launcher.number, {}, &NodeAssignment::launcher);
    if (node == nodes.end() || node->launcher != launcher.number)
        node = std::ranges::find(nodes, launcher.number, &NodeAssignment::launcher);
    if (node == nodes.end() || node->ranks == 0) return;

    if (ended_at_) broken_ = "ranks were started after the job's end";
    newest_attempt_ = std::max(newest_attempt_, launcher.attempt);
    if (latest_leader_ > 0) features_.insert("a successor launched");
    if (index >= founders_) features_.insert("a latecomer ran");
    if (launcher.was_detached && latest_leader_ == 0)
        features_.insert("a launcher that had lost the job ran again");
    if (launch.replaces) features_.insert("ranks were respawned on a spare");
    if (launch.attempt > 0 && index < founders_ && index >= founders_ - spec_.node_rules.spares)
        features_.insert("a spare ran");
    for (const int rank : node->all_ranks()) start_rank(index, {0, rank});
    if (!launch.replaces && !at_scale_)
        send(index, Fence{Protocol::pmix, {{0, kEveryRank}}, {std::to_string(launcher.attempt)}});
}

void Job::get_ready(int index, const Launch& launch) {
    const NodeAssignment& node = launchers_[index].spawned[launch.job] =
        node_of_launcher(launch.layout, launchers_[index].number);
    if (node.ranks > 0) send(index, JobReady{launch.job, pick(8) == 0 ? "no such program" : ""});
}

void Job::start_rank(int index, ProcId id) {
    Launcher& launcher = launchers_[index];
    if (launcher.stopping || launcher.told_to_stop) return;
    ranks_changed_ = true;
    if (launcher.ranks.contains(id)) broken_ = "a rank ran twice";
    const int process = launcher.ranks[id] = ++processes_;
    if (id.job == 0) send(index, FromRank{id.rank, control::Hello{}});
    if (id.job == 0 && launcher.revoked) send(index, FromRank{id.rank, control::Join{*launcher.revoked}});
    if (at_scale_)
        return at(Time(1h) + 50s, index, [=, this] { end_rank(index, id, process, Reason::none); });
    // Or a budget that refills could keep the job going for ever.
    const Reason reason = pick(failure_odds_) == 0 && attempts_ < 8 ? Reason::signal : Reason::none;
    // Once a rank has finished, none is respawned.
    const Duration least = spec_.failure.action == OnFailure::respawn && reason == Reason::none ? 30s : 0s;
    at(now_ + least + up_to(90s), index, [=, this] { end_rank(index, id, process, reason); });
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
    if (launchers_[index].held)
        return at(now_ + 1s, index, [=, this] { end_rank(index, id, process, reason); });
    ranks.erase(id);
    const int code = reason == Reason::none ? 0 : pick(2) == 0 ? 139 : 143;
    send(index, RankEnded{.job = id.job,
                          .rank = id.rank,
                          .exit_code = code,
                          .reason = reason,
                          .code = code,
                          .stderr_tail = pick(4) == 0 ? "Connection closed by peer" : "",
                          .pmix_fences = 1});
}

// A server's thread can still speak after the ranks are gone, until the next order.
void Job::stop(int index) {
    launchers_[index].stopping = true;
    at(now_ + up_to(launchers_[index].slow ? 35s : 5s), index, [=, this, stops = ++launchers_[index].stops] {
        if (stops != launchers_[index].stops) return;
        const bool held = std::exchange(launchers_[index].held, false);  // SIGKILL ends them all the same
        for (const auto& [rank, process] : std::map(launchers_[index].ranks))
            end_rank(index, rank, process, Reason::signal);
        launchers_[index].held = held;
        send(index, Idle{});
        if (launchers_[index].launched_in != launchers_[index].generation || at_scale_) return;
        send(index, Fence{Protocol::pmix, {{0, kEveryRank}}, {std::to_string(launchers_[index].attempt)}});
    });
}

}  // namespace simulator
