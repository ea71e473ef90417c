#include "hub/hub.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "hub/records.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {

Hub::Hub(const JobSpec& spec, Settings settings, Time now)
    : spec_(spec),
      settings_(std::move(settings)),
      policy_(spec.failure, spec.timeout, spec.startup_timeout, spec.stacks_at_timeout,
              [this](const Failure& failure) { return foresee(failure); }),
      roster_(settings_.launchers),
      staffing_(spec, roster_),
      exchange_(spec, roster_,
                {.send = [this](std::vector<int> to, Order order) { send(std::move(to), std::move(order)); },
                 .on_running = [this](const Launch& launch) { on_spawned(launch); },
                 .say = [this](std::string text) { outputs_.emplace_back(Say{std::move(text)}); }}),
      lookout_(
          roster_,
          {.send = [this](std::vector<int> to, Order order) { send(std::move(to), std::move(order)); },
           .notify =
               [this](std::string text) { outputs_.emplace_back(Say{spec_.quiet ? "" : std::move(text)}); },
           .on_stall = [this](const Sight& sight) { on_stall(sight); }}) {
    roster_[settings_.own] = {{settings_.host}, LauncherRoster::State::present};
    if (settings_.launchers > 1) arrive_by_ = now + std::min(settings_.arrival_limit, spec.startup_timeout);
}

std::vector<Hub::Output> Hub::handle(Input input, Time now) {
    now_ = now;
    std::visit([this](auto& content) { this->take(content); }, input);
    advance_staging();
    if (state_changed_ && spec_.node_rules.failover && !launch_.job_id.empty() && !finish_ && !succession_) {
        state_changed_ = false;
        outputs_.emplace_back(StateChanged{});
    }
    return std::exchange(outputs_, {});
}

std::optional<Time> Hub::deadline() const {
    std::optional<Time> first = policy_.deadline();
    if (staging_) first = earliest({first, staging_->not_before, staging_->nodes_by});
    if (suspended_at_ || hold_until_) first.reset();
    if (first) *first += time_suspended_;  // those were in the job's time
    return earliest({first, arrive_by_, prepare_by_, tell_finished_at_, hold_until_, library_by_,
                     exchange_.deadline(), lookout_.deadline()});
}

Record Hub::last_record(int code) const {
    return {"job_ended", {{"code", code}, {"detail", finish_ ? finish_->summary : ""}}};
}

JobStatus Hub::status(int code) const {
    JobStatus status = status_;
    status.code = code;
    status.lost_a_launcher = !roster_.in_state(LauncherRoster::State::lost).empty();
    return status;
}

void Hub::take(Received& received) {
    if (!roster_.believes(received.launcher, received.event)) return;
    std::visit(
        [&](auto& content) {
            if constexpr (requires { exchange_.take(0, content, now_); }) {
                exchange_.take(received.launcher, content, now_);
                check_fences();
            } else if constexpr (requires { lookout_.take(0, content, now_); }) {
                lookout_.take(received.launcher, content, now_);
            } else {
                this->on(received.launcher, content);
            }
        },
        received.event.message);
}

void Hub::take(const Suspended& change) {
    if (change.suspended == suspended_at_.has_value()) return;
    if (!change.suspended) time_suspended_ += now_ - *suspended_at_;
    suspended_at_ = change.suspended ? std::optional(now_) : std::nullopt;
}

void Hub::take(const Tick& tick) {
    const auto due = [this](std::optional<Time>& time) {
        return time && *time <= now_ && std::exchange(time, std::nullopt);
    };
    if (due(hold_until_)) release_held();
    if (due(arrive_by_)) give_up_on_awaited();
    if (due(tell_finished_at_)) broadcast(TellRanks{std::exchange(finished_, {})});
    if (due(prepare_by_)) {
        decide(StopRequest{kExitError,
                           fmt::format("the job's files could not be made within {} (--startup-timeout); "
                                       "look for a stalled file system",
                                       duration_text(spec_.startup_timeout)),
                           SIGTERM});
    }
    if (due(library_by_)) mention_unwatched_ranks();
    exchange_.tick(now_);
    lookout_.tick(now_);
    decide(tick);
}

void Hub::on(int launcher, const RankStarted& started) {
    outputs_.emplace_back(record_of(started, roster_[launcher].host, launch_.attempt));
}

void Hub::on(int launcher, const RankEnded& ended) {
    outputs_.emplace_back(record_of(ended));
    if (succession_) return;  // it was stopped because the last hub was lost
    exchange_.note_end(launcher, ended.id());
    status_.out_of_memory |= ended.out_of_memory;
    // Slurm, and a node that shuts down, may signal ranks first, so their launcher's copy may be on its way.
    const bool by_stop_signal = is_stop_signal(ended.exit_code - exit_code_for_signal(0));
    const bool nodes_may_leave = spec_.failure.recovers() && roster_.size() > 1;
    if (by_stop_signal && policy_.running() && (settings_.under_slurm || nodes_may_leave)) hold_input();
    if (!roster_[launcher].leaves_with) decide(ended);
}

// All of it waits, or a failure that the signal causes elsewhere could come first.
void Hub::hold_input() {
    if (!hold_until_) hold_until_ = now_ + std::chrono::milliseconds(500);
}

// A launcher's signal goes ahead of what is held, so that the ranks which it ended are not blamed.
void Hub::on(int launcher, const StopRequest& request) {
    if (may_leave(launcher, request)) return let_leave(launcher, request);
    if (!request.by_signal()) return decide(request);
    departing_.clear();
    held_.insert(held_.begin(), request);
    release_held();
}

void Hub::on(int /*launcher*/, const Notice& notice) {
    if ((spec_.quiet && !notice.explains_error) || notice.text.empty() ||
        !notices_.insert(notice.text).second)
        return;
    outputs_.emplace_back(Say{notice.text});
}

void Hub::on(int launcher, const GpuChanged& change) {
    const std::string& host = roster_[launcher].host;
    if (std::optional<Offer>& offer = roster_[launcher].offer) offer->gpu_slots = change.gpu_slots;
    outputs_.emplace_back(record_of(change, host));
    outputs_.emplace_back(Say{
        change.healthy ? fmt::format("GPU {} on {} passes its checks again", change.gpu, host)
                       : fmt::format("GPU {} on {} {}: {}", change.gpu, host, change.sequel, change.reason)});
}

void Hub::on(int /*launcher*/, const FromRank& from) {
    library_by_.reset();
    decide(from);
}

void Hub::on(int launcher, const Idle& idle) {
    status_.input_bytes = std::max(status_.input_bytes, idle.input_bytes);
    roster_[launcher].idle = true;
    const std::optional<int> code = roster_[launcher].leaves_with;
    if (code && roster_[launcher].dropped && launcher != settings_.own && outcome() == nullptr)
        send({launcher}, Finish{.code = *code, .summary = "left the job", .job_goes_on = true});
    check_idle();
}

void Hub::act(const Failure& failure) {
    if (!culprit_) culprit_ = launcher_to_blame(failure);
    state_changed_ = true;
    for (const ProcId id : failure.ranks) outputs_.emplace_back(record_of(failure, id));
}

void Hub::act(const Say& say) {
    if (!say.verdict || !settings_.keeps_verdict) {
        outputs_.emplace_back(say);
        return;
    }
    status_.verdict = say.text;
    if (stopping_)
        outputs_.emplace_back(Say{"ending the job: " + say.text.substr(0, say.text.find_first_of(";\n"))});
}

void Hub::act(const TellRanks& tell) {
    if (const auto* const finished = std::get_if<control::Finished>(&tell.message)) {
        finished_.ranks.insert(finished_.ranks.end(), finished->ranks.begin(), finished->ranks.end());
        if (!tell_finished_at_) tell_finished_at_ = now_ + std::chrono::milliseconds(20);
        return;
    }
    if (const auto* const revoke = std::get_if<control::Revoke>(&tell.message); revoke != nullptr && batch_) {
        batch_->revoke = *revoke;
        return;
    }
    tell_news();
    broadcast(tell);
    if (const auto* const epoch = std::get_if<control::Epoch>(&tell.message))
        outputs_.emplace_back(record_of(*epoch));
}

void Hub::act(const RanksDied& died) {
    if (!batch_) return broadcast(died);
    batch_->died.ranks.insert(batch_->died.ranks.end(), died.ranks.begin(), died.ranks.end());
}

// What the batch has kept back so far.
void Hub::tell_news() {
    if (!batch_) return;
    if (batch_->revoke) broadcast(TellRanks{*std::exchange(batch_->revoke, std::nullopt)});
    if (!batch_->died.ranks.empty()) broadcast(std::exchange(batch_->died, {}));
}

void Hub::act(const Respawn& respawn) {
    exchange_.note_respawn(respawn.rank);
    send_to_owner({0, respawn.rank}, respawn);
}

void Hub::act(const StopRanks& stop) {
    tell_news();
    for (int launcher = 0; launcher < roster_.size(); ++launcher) roster_[launcher].idle = false;
    exchange_.close();
    lookout_.forget_quiet();
    stopping_ = stop;
    staging_.reset();
    state_changed_ = true;
    prepare_by_.reset();
    behind_launch_.clear();
    tell_finished_at_.reset();
    finished_ = {};
    broadcast(stop);
    // A launcher that is on its way still gets the job's exit code.
    if (arrive_by_) arrive_by_ = now_ + std::chrono::seconds(2);
}

void Hub::act(const Finish& finish) {
    if (std::exchange(library_by_, std::nullopt) && finish.code == 0) mention_unwatched_ranks();
    finish_ = finish;
    broadcast(finish);
}

void Hub::act(const WantStacks& /*want*/) {
    lookout_.look_at_stacks(now_, [this](const Sight& sight) {
        show_stacks("where the ranks are at the --timeout:", sight);
        decide(StacksShown{});
    });
}

void Hub::on_stall(const Sight& sight) {
    if (!policy_.running() || sight.groups.empty()) return;
    show_stacks("the job has stalled; where its ranks are:", sight);
    decide(Stalled{failure_of_stall(sight.groups, spec_.stall_timeout), sight.groups.size() > 1});
}

void Hub::show_stacks(const std::string& heading, const Sight& sight) {
    outputs_.emplace_back(Record{"stacks", {{"groups", sight.groups}}});
    outputs_.emplace_back(
        Say{heading + '\n' + stacks_text(sight.groups, "    ") + os::join(sight.notes, "\n")});
}

void Hub::mention_unwatched_ranks() {
    on(0,
       Notice{
           "--hang-timeout sees a hang only in ranks that use the rankrun library, and none has connected; "
           "--stall-timeout works with any program"});
}

void Hub::on_spawned(const Launch& launch) {
    outputs_.emplace_back(record_of(launch, spec_));
    decide(Spawned{launch.job, launch.layout.ranks});
}

// The other policies restart the ranks, or have ranks that give up on a fence by themselves.
void Hub::check_fences() {
    const auto missed = launch_.goes_on ? exchange_.missed_launcher() : std::nullopt;
    if (!missed) return;
    decide(StopRequest{kExitError,
                       fmt::format("ranks wait in a fence for those that were lost with {}; {}",
                                   roster_[*missed].host, kCannotContinue),
                       SIGTERM});
}

void Hub::decide(const Policy::Input& input) {
    if (hold_until_) return held_.push_back(input);
    const bool was_restarting = policy_.restarting();
    if (const auto* const request = std::get_if<StopRequest>(&input)) interrupted_ |= request->by_signal();
    for (const Policy::Action& action : policy_.handle(input, job_time())) {
        std::visit([this](const auto& content) { this->act(content); }, action);
    }
    state_changed_ |= was_restarting != policy_.restarting();
}

void Hub::release_held() {
    hold_until_.reset();
    const std::vector<Policy::Input> held = std::exchange(held_, {});
    settle_departures();
    for (const Policy::Input& input : held) {
        const auto* const ended = std::get_if<RankEnded>(&input);
        const Seat* const seat = ended != nullptr ? exchange_.seat_of(ended->id()) : nullptr;
        if (seat == nullptr || !roster_[seat->launcher].leaves_with) decide(input);
    }
}

void Hub::check_idle() {
    if (!stopping_ || !roster_.are_all_idle()) return;
    stopping_.reset();
    decide(AllIdle{});
}

void Hub::send(std::vector<int> launchers, Order order) {
    Send message{std::move(launchers), {roster_.generation(), std::move(order)}};
    if (prepare_by_) return behind_launch_.push_back(std::move(message));
    outputs_.emplace_back(std::move(message));
}

void Hub::send_to_owner(ProcId id, Order order) {
    if (const Seat* const seat = exchange_.seat_of(id)) send({seat->launcher}, std::move(order));
}

void Hub::broadcast(Order order) {
    send(roster_.in_state(LauncherRoster::State::present), std::move(order));
}

}  // namespace rankrun::launcher
