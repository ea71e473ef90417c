#include "hub/hub.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "hub/layout.hpp"
#include "hub/mapping.hpp"
#include "hub/records.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {

Hub::Hub(const JobSpec& spec, Settings settings, Time now)
    : spec_(spec),
      settings_(std::move(settings)),
      policy_(spec.failure, spec.timeout, spec.startup_timeout, spec.stacks_at_timeout),
      roster_(settings_.launchers),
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
    roster_[0] = {LauncherRoster::State::present, settings_.host};
    if (settings_.launchers > 1) arrive_by_ = now + std::min(settings_.arrival_limit, spec.startup_timeout);
}

std::vector<Hub::Output> Hub::handle(Input input, Time now) {
    now_ = now;
    std::visit([this](auto& content) { this->take(content); }, input);
    return std::exchange(outputs_, {});
}

std::optional<Time> Hub::deadline() const {
    std::optional<Time> first = suspended_at_ || hold_until_ ? std::nullopt : policy_.deadline();
    if (first) *first += time_suspended_;
    return earliest({first, arrive_by_, prepare_by_, tell_finished_at_, hold_until_, library_by_,
                     exchange_.deadline(), lookout_.deadline()});
}

Record Hub::last_record(int code) const {
    return {"job_ended", {{"code", code}, {"detail", summary_}}};
}

JobStatus Hub::status(int code) const {
    JobStatus status = status_;
    status.code = code;
    status.lost_a_launcher = !roster_.in_state(LauncherRoster::State::lost).empty();
    return status;
}

void Hub::take(const Arrived& arrived) {
    if (roster_[arrived.launcher].state != LauncherRoster::State::awaited) return;
    roster_[arrived.launcher] = {LauncherRoster::State::present, arrived.host};
    if (stopping_) send({arrived.launcher}, *stopping_);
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

void Hub::take(const LinkLost& lost) {
    if (policy_.ended()) return;  // launchers leave once they have the code
    roster_[lost.launcher].state = LauncherRoster::State::lost;
    exchange_.note_loss(lost.launcher);
    decide(NodeLost{lost.launcher, roster_[lost.launcher].host, lost.why, exchange_.ranks_of(lost.launcher)});
    lookout_.note_loss(lost.launcher);
    check_fences();
    check_idle();
}

void Hub::take(const Prepared& prepared) {
    if (!prepare_by_ || prepared.attempt != launch_.attempt) return;
    prepare_by_.reset();
    launch_.rendezvous = prepared.rendezvous;
    exchange_.set_rendezvous(prepared.rendezvous);
    // mpirun's host list may put rank 0 elsewhere than the hub. The port is then only likely to be free.
    if (const Seat* const first = seat_of_rank(launch_.layout, 0); first != nullptr && first->launcher != 0)
        launch_.rendezvous.master_host = first->host;
    broadcast(launch_);
    for (Send& waiting : std::exchange(behind_launch_, {})) outputs_.emplace_back(std::move(waiting));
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

void Hub::on(int launcher, const Offer& offer) {
    if (std::exchange(roster_[launcher].offer, offer) || !policy_.running()) return;
    const std::vector<Offer> offers = roster_.all_offers();
    if (offers.empty()) return;
    arrive_by_.reset();
    lay_out_attempt([&] { return lay_out_job(spec_, offers); }, offers);
}

void Hub::on(int launcher, const RankStarted& started) {
    outputs_.emplace_back(record_of(started, roster_[launcher].host, launch_.attempt));
}

void Hub::on(int launcher, const RankEnded& ended) {
    outputs_.emplace_back(record_of(ended));
    exchange_.note_end(launcher, ended.id());
    status_.out_of_memory |= ended.out_of_memory;
    // Slurm signals children first, so their launcher's copy of the signal may be on its way. All input
    // waits, or a failure that this one causes could come first.
    const bool by_stop_signal = is_stop_signal(ended.exit_code - exit_code_for_signal(0));
    if (by_stop_signal && policy_.running() && settings_.under_slurm && !hold_until_)
        hold_until_ = now_ + std::chrono::milliseconds(500);
    decide(ended);
}

// A launcher's signal goes ahead of what is held, so that the ranks which it ended are not blamed.
void Hub::on(int /*launcher*/, const StopRequest& request) {
    if (!request.by_signal()) return decide(request);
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
    outputs_.emplace_back(record_of(change, host));
    outputs_.emplace_back(
        Say{change.healthy ? fmt::format("GPU {} on {} passes its checks again", change.gpu, host)
                           : fmt::format("GPU {} on {} is left out: {}", change.gpu, host, change.reason)});
}

void Hub::on(int /*launcher*/, const FromRank& from) {
    library_by_.reset();
    decide(from);
}

void Hub::on(int launcher, const Idle& idle) {
    status_.input_bytes = std::max(status_.input_bytes, idle.input_bytes);
    roster_[launcher].idle = true;
    check_idle();
}

void Hub::act(const Failure& failure) {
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
    broadcast(tell);
    if (const auto* const epoch = std::get_if<control::Epoch>(&tell.message))
        outputs_.emplace_back(record_of(*epoch));
}

void Hub::act(const Respawn& respawn) {
    exchange_.note_respawn(respawn.rank);
    send_to_owner({0, respawn.rank}, respawn);
}

void Hub::act(const StopRanks& stop) {
    exchange_.close();
    lookout_.forget_quiet();
    stopping_ = stop;
    prepare_by_.reset();
    behind_launch_.clear();
    tell_finished_at_.reset();
    finished_ = {};
    broadcast(stop);
    // A launcher that is on its way still gets the job's exit code.
    if (arrive_by_) arrive_by_ = now_ + std::chrono::seconds(2);
}

void Hub::act(const Relaunch& /*relaunch*/) {
    std::vector<Offer> offers;
    for (const Seat& seat : launch_.layout.seats) {
        if (roster_[seat.launcher].state == LauncherRoster::State::lost || seat.ranks == 0) continue;
        offers.emplace_back(*roster_[seat.launcher].offer).wanted = seat.ranks;
    }
    ++launch_.attempt;
    const bool whole = roster_.in_state(LauncherRoster::State::lost).empty();
    lay_out_attempt([&] { return whole ? launch_.layout : lay_out(offers, std::nullopt); }, offers);
}

void Hub::act(const Finish& finish) {
    if (std::exchange(library_by_, std::nullopt) && finish.code == 0) mention_unwatched_ranks();
    summary_ = finish.summary;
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
    const Time job_time = suspended_at_.value_or(now_) - time_suspended_;
    for (const Policy::Action& action : policy_.handle(input, job_time)) {
        std::visit([this](const auto& content) { this->act(content); }, action);
    }
}

void Hub::release_held() {
    hold_until_.reset();
    for (const Policy::Input& input : std::exchange(held_, {})) decide(input);
}

void Hub::lay_out_attempt(const std::function<Layout()>& make, const std::vector<Offer>& offers) {
    try {
        launch_.layout = make();
        if (launch_.attempt == 0) spec_.check_named_ranks(launch_.layout.ranks);
    } catch (const Error& error) {
        return decide(StopRequest{kExitError, error.what(), SIGTERM});
    }
    if (!spec_.total && spec_.dialect == Dialect::rankrun && launch_.attempt == 0)
        on(0, Notice{task_count_notice(offers, launch_.layout)});
    launch_.networks = compare_networks(offers);
    launch_.job_id = settings_.job_id;
    launch_.recovers = spec_.failure.forms_epochs();
    launch_.restarts = spec_.failure.action == OnFailure::restart;
    launch_.goes_on = spec_.failure.action == OnFailure::go_on;
    launch_.max_restarts = launch_.restarts ? spec_.failure.max_failures : 0;
    launch_.recovery_limit = spec_.startup_timeout;
    exchange_.begin(launch_);
    roster_.begin_generation();
    prepare_by_ = now_ + spec_.startup_timeout;
    if (launch_.attempt == 0 && spec_.hang_timeout.count() > 0)
        library_by_ = now_ + std::clamp(spec_.hang_timeout, Duration(2000), Duration(30000));

    outputs_.emplace_back(record_of(launch_, spec_));
    outputs_.emplace_back(Prepare{launch_.attempt, launch_.layout.hosts > 1});
    decide(Launched{launch_.layout.ranks});
}

void Hub::give_up_on_awaited() {
    std::string names;
    for (const int launcher : roster_.in_state(LauncherRoster::State::awaited)) {
        roster_[launcher].state = LauncherRoster::State::lost;
        names += fmt::format("{}{}", names.empty() ? "" : ", ", launcher);
    }
    if (names.empty()) return;
    outputs_.emplace_back(StopAdmitting{});
    decide(StopRequest{
        kExitError,
        fmt::format("launcher {} met the others, but never connected to {}; look for a firewall, or "
                    "name a network that the nodes share with --interface",
                    names, settings_.host),
        SIGTERM});
    check_idle();
}

void Hub::check_idle() {
    if (!stopping_ || !roster_.take_all_idle()) return;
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
