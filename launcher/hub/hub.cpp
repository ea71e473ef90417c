#include "hub/hub.hpp"

#include <fmt/core.h>

#include "hub/records.hpp"
#include "job/wording.hpp"
#include "job/world.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

using State = LauncherTable::State;

constexpr const char* kNoRankIsWatched =
    "--hang-timeout sees a hang only in ranks that use the rankrun library, and none has connected; "
    "--stall-timeout works with any program";

}  // namespace

Hub::Hub(const HubOptions& options, Settings settings, Time now)
    : options_(options),
      settings_(std::move(settings)),
      policy_(options.failure, options.timeouts.job, options.timeouts.startup, options.timeouts.shows_stacks,
              [this](const Failure& failure) { return attempts_.foresee(failure); }),
      exchange_(options, table_, outputs_, [this](const Spawned& spawned) { decide(spawned); }) {
    table_[settings_.own] = {{settings_.host}, State::present};
    if (settings_.launchers > 1)
        arrive_by_ = now + std::min(settings_.arrival_limit, options.timeouts.startup);
}

std::vector<Hub::Output> Hub::handle(Input input, Time now) {
    now_ = now;
    std::visit([this](auto& content) { this->take(content); }, input);
    advance_staging();
    const bool replicates =
        options_.node_rules.failover && attempts_.has_begun() && phase_ != Phase::finished;
    if (outputs_.state_changed && replicates && !succession_) {
        outputs_.state_changed = false;
        outputs_.add(HubOutputs::StateChanged{});
    }
    return outputs_.take();
}

std::optional<Time> Hub::deadline() const {
    std::optional<Time> first = policy_.deadline();
    if (phase_ == Phase::staging && !table_[settings_.own].leaves_with)
        first = earliest({first, attempts_.deadline()});
    if (suspended_at_ || departures_.holds()) first.reset();
    // The deadlines of the policy and of the attempts are in job time, so convert them to clock time.
    if (first) *first += time_suspended_;
    return earliest({first, arrive_by_, prepare_by_, library_by_, outputs_.deadline(), departures_.deadline(),
                     exchange_.deadline(), collector_.deadline()});
}

Record Hub::last_record(int code) const {
    return {"job_ended", {{"code", code}, {"detail", phase_ == Phase::finished ? outcome()->summary : ""}}};
}

JobStatus Hub::status(int code) const {
    JobStatus status = status_;
    status.code = code;
    status.lost_a_launcher = table_.count(State::lost) > 0;
    status.is_leaders = true;
    if (options_.failure.requeues(code)) status.bad_nodes = attempts_.bad_nodes();
    return status;
}

JobState Hub::state(Time now) const {
    JobState state{
        .job_id = settings_.job_id, .rules = JobRules::of(options_), .attempt = attempts_.launch().attempt};
    for (int launcher = 0; launcher < table_.size(); ++launcher)
        state.launchers.push_back(static_cast<const NodeState&>(table_[launcher]));
    attempts_.slot_table().save(state);
    state.history = policy_.history(job_time(now));
    return state;
}

// Moving from one phase to the next.

void Hub::end_gathering() {
    if (phase_ != Phase::gathering || !policy_.running() || !table_.has_heard_from(settings_.launchers))
        return;
    const std::vector<int> lost = table_.in_state(State::lost);
    // If a launcher that the first attempt needs was lost, that loss is about to end the job.
    if (!succession_ && !lost.empty() && lost[0] < settings_.launchers) return;
    phase_ = Phase::stopped;
    arrive_by_.reset();
    if (succession_) return take_over();
    try {
        attempts_.begin_first(settings_.launchers);
        phase_ = Phase::staging;
    } catch (const Error& error) {
        fail(error.what());
    }
}

void Hub::give_up_on_awaited() {
    const std::vector<int> awaited = table_.in_state(State::awaited);
    if (awaited.empty()) return;
    std::vector<std::string> numbers;
    for (const int launcher : awaited) {
        table_[launcher].state = State::lost;
        numbers.push_back(std::to_string(launcher));
    }
    fail(
        fmt::format("launcher {} met the others, but never connected to {}; look for a firewall, or "
                    "name a network that the nodes share with --interface",
                    os::join(numbers, ", "), settings_.host));
    check_idle();
}

void Hub::advance_staging() {
    if (phase_ != Phase::staging || departures_.holds()) return;
    if (const std::optional<int> code = table_[settings_.own].leaves_with) return hand_over(*code);
    try {
        if (suspended_at_ || !attempts_.is_ready(job_time(now_))) return;
        attempts_.lay_out(settings_.job_id);
    } catch (const Error& error) {
        return fail(error.what());
    }
    phase_ = Phase::preparing;
    prepare_by_ = now_ + options_.timeouts.startup;
    if (attempts_.launch().attempt == 0 && options_.timeouts.hang.count() > 0)
        library_by_ = now_ + std::clamp(options_.timeouts.hang, Duration(2000), Duration(30000));
    decide(Launched{ranks(), service_ranks(options_.apps, ranks()),
                    ranks() - world_size(options_.apps, ranks())});
}

void Hub::take(const Prepared& prepared) {
    if (phase_ != Phase::preparing || prepared.attempt != attempts_.launch().attempt) return;
    phase_ = Phase::running;
    prepare_by_.reset();
    attempts_.set_endpoints(prepared.endpoints);
    outputs_.send_launch(attempts_.launch());
    if (missed_warning_ != 0) outputs_.broadcast(PassWarning{std::exchange(missed_warning_, 0)});
}

void Hub::act(const StopRanks& stop) {
    phase_ = Phase::stopping;
    stop_ = stop;
    stop_.services_wait = std::ranges::any_of(options_.apps, &App::is_service);
    for (int launcher = 0; launcher < table_.size(); ++launcher)
        table_[launcher].idle = table_[launcher].runs_only_services = false;
    prepare_by_.reset();
    exchange_.close();
    outputs_.state_changed = true;
    outputs_.send_stop(stop_);
    // Wait briefly for launchers that are still connecting, so that they get the job's exit code too.
    if (arrive_by_) arrive_by_ = now_ + std::chrono::seconds(2);
}

void Hub::check_idle() {
    if (phase_ != Phase::stopping) return;
    if (stop_.services_wait && table_.do_only_services_run()) {
        stop_.services_wait = false;
        outputs_.broadcast(StopServices{});
    }
    if (!table_.are_all_idle()) return;
    phase_ = Phase::stopped;
    decide(AllIdle{});
}

void Hub::act(const Relaunch& /*relaunch*/) {
    phase_ = Phase::staging;
    attempts_.begin_next(job_time(now_));
}

void Hub::act(const Finish& finish) {
    phase_ = Phase::finished;
    if (library_by_ && finish.code == 0) outputs_.notify({kNoRankIsWatched});
    library_by_.reset();
    outputs_.broadcast(finish);
}

void Hub::take(const Suspended& change) {
    if (change.suspended == suspended_at_.has_value()) return;
    if (!change.suspended) time_suspended_ += now_ - *suspended_at_;
    suspended_at_ = change.suspended ? std::optional(now_) : std::nullopt;
}

void Hub::take(const Tick& tick) {
    const auto take_due = [this](std::optional<Time>& time) {
        return time && *time <= now_ && std::exchange(time, std::nullopt);
    };
    if (departures_.holds() && departures_.deadline() <= now_) release_held();
    if (take_due(arrive_by_)) give_up_on_awaited();
    outputs_.tick(now_);
    if (take_due(prepare_by_)) {
        fail(
            fmt::format("the job's files could not be made within {} (--startup-timeout); "
                        "look for a stalled file system",
                        duration_text(options_.timeouts.startup)));
    }
    if (take_due(library_by_)) outputs_.notify({kNoRankIsWatched});
    exchange_.tick(now_);
    collector_.tick(now_);
    decide(tick);
}

// Launchers that arrive, are lost, or leave.

void Hub::take(const Arrived& arrived) {
    const int launcher = arrived.launcher;
    table_.make_room_for(launcher);
    LauncherTable::Entry& entry = table_[launcher];
    const State before = std::exchange(entry.state, State::present);
    entry.host = arrived.host;
    entry.address = arrived.address;
    entry.can_lead = arrived.can_lead;
    entry.idle = false;
    entry.check = LauncherTable::Check::due;
    outputs_.state_changed = true;
    if (phase_ == Phase::finished) return outputs_.send({launcher}, *outcome());
    if (phase_ == Phase::stopping) outputs_.send({launcher}, stop_);
    if (phase_ == Phase::running) {
        // This Launch gives the launcher no ranks. It is sent so that rankrun-info works on that host.
        Launch launch = attempts_.launch();
        std::erase_if(launch.layout.nodes,
                      [launcher](const NodeAssignment& node) { return node.launcher == launcher; });
        outputs_.send({launcher}, std::move(launch));
    }
    if (before == State::present && phase_ == Phase::running) {
        departures_.forget_failures_on(launcher);
        lose_ranks({launcher}, "it had lost touch, and has ended them");
    } else if (before == State::lost && entry.offer && phase_ != Phase::gathering) {
        welcome_joiner(launcher);
    }
}

void Hub::on(int launcher, const Offer& offer) {
    const bool is_new = !table_[launcher].offer;
    table_[launcher].offer.emplace(offer).launcher = launcher;
    if (phase_ == Phase::gathering) return end_gathering();
    if (is_new) welcome_joiner(launcher);
}

void Hub::welcome_joiner(int launcher) {
    if (outcome() != nullptr || table_[launcher].dropped) return;
    const std::string& host = table_[launcher].host;
    const bool adds = attempts_.slot_table().foresee().nodes > attempts_.slot_table().foresee(launcher).nodes;
    if (adds && options_.node_rules.restarts_to_grow && policy_.running() && phase_ != Phase::staging)
        return decide(PlannedRestart{host + " has come; restarting with it"});
    const bool restarts = options_.failure.action == OnFailure::restart;
    const char* const consequence = adds && restarts ? "it joins at the next restart" : "it waits as a spare";
    outputs_.add(record_of_node("node_joined", host, consequence));
    if (phase_ != Phase::staging) outputs_.say(fmt::format("{} has come; {}", host, consequence));
}

void Hub::take(const Lost& lost) {
    // Launchers are expected to exit once they have the exit code.
    if (phase_ == Phase::finished) return;
    const std::vector<int> ranks = attempts_.slot_table().ranks_by_launcher();
    std::vector<int> needed;
    for (const int launcher : lost.launchers) {
        LauncherTable::Entry& entry = table_[launcher];
        entry.state = State::lost;
        const bool prevents_start = !attempts_.has_begun() && launcher < settings_.launchers;
        if (!succession_ && (attempts_.has_begun() || prevents_start)) needed.push_back(launcher);
        if (outcome() != nullptr || entry.dropped || prevents_start) continue;
        outputs_.add(record_of_node("node_dropped", entry.host, "it is lost (" + lost.why + ")"));
        if (ranks.at(launcher) == 0)
            outputs_.say(fmt::format("lost launcher {} on {}, which ran no rank ({})", launcher, entry.host,
                                     lost.why));
    }
    lose_ranks(needed, lost.why);
    check_idle();
    end_gathering();
}

void Hub::lose_ranks(const std::vector<int>& launchers, const std::string& why) {
    const std::vector<int> counts = attempts_.slot_table().ranks_by_launcher();
    outputs_.begin_batch();
    attempts_.share_outlook(/*shares=*/true);
    for (auto& [launcher, ranks] : exchange_.ranks_of(launchers)) {
        const LauncherTable::Entry& entry = table_[launcher];
        const bool has_left = entry.leaves_with.has_value();
        exchange_.note_loss(launcher);
        collector_.note_loss(launcher);
        // The launcher's departure has already caused a restart.
        if (has_left && options_.failure.action == OnFailure::restart) continue;
        decide(NodeLost{.launcher = launcher,
                        .host = entry.host,
                        .why = has_left ? "it has left" : why,
                        .ranks = std::move(ranks),
                        .matters = !entry.dropped && counts.at(launcher) > 0,
                        .has_left = has_left});
    }
    attempts_.share_outlook(/*shares=*/false);
    outputs_.end_batch();
    check_fences();
}

// A signal that ends the whole job is passed to the policy before the held input, so that the ranks which the
// signal killed are not blamed.
void Hub::on(int launcher, const StopRequest& request) {
    if (outcome() == nullptr &&
        departures_.may_leave(launcher, request, launcher == settings_.own, settings_.launchers, attempts_))
        return departures_.let_leave(launcher, request, now_);
    if (!request.by_signal()) return decide(request);
    const Departures::Held held = departures_.release();
    decide(request);
    for (const Policy::Input& input : held.inputs) decide(input);
}

void Hub::release_held() {
    const Departures::Held held = departures_.release();
    if (!held.leaving.empty()) let_go(held.leaving);
    for (const Policy::Input& input : held.inputs) decide(input);
}

void Hub::let_go(const std::map<int, StopRequest>& leaving) {
    if (departures_.all_leave()) return decide(leaving.begin()->second);
    const std::vector<int> ranks = attempts_.slot_table().ranks_by_launcher();
    std::vector<int> launchers;
    for (const auto& [launcher, request] : leaving) launchers.push_back(launcher);
    const auto running = exchange_.ranks_of(launchers);  // a spare may be running ranks of a spawned job
    for (const auto& [launcher, request] : leaving) {
        const LauncherTable::Entry& entry = table_[launcher];
        const bool has_ranks = ranks.at(launcher) > 0 || !running.at(launcher).empty();
        const bool matters = launcher == settings_.own || (has_ranks && !entry.dropped);
        attempts_.drop(launcher, "its launcher leaves: " + request.text);
        if (matters && options_.failure.action == OnFailure::restart && phase_ != Phase::gathering)
            decide(PlannedRestart{"restarting without " + entry.host});
        if (phase_ != Phase::stopping || entry.idle) outputs_.send({launcher}, StopRanks{SIGTERM});
    }
    end_gathering();
}

void Hub::on(int launcher, const Idle& idle) {
    status_.input_bytes = std::max(status_.input_bytes, idle.input_bytes);
    table_[launcher].idle = true;
    const std::optional<int> code = table_[launcher].leaves_with;
    if (code && table_[launcher].dropped && launcher != settings_.own && outcome() == nullptr)
        outputs_.send({launcher}, Finish{.code = *code, .summary = "left the job", .job_goes_on = true});
    check_idle();
}

void Hub::on(int launcher, const OnlyServicesRun& /*only*/) {
    table_[launcher].runs_only_services = true;
    check_idle();
}

// Slurm warns only once, so a job that lost the warning would reach its time limit without a checkpoint.
void Hub::on(int /*launcher*/, const WarningMissed& missed) {
    const bool is_between_attempts = policy_.restarting() || (policy_.running() && phase_ != Phase::running);
    if (!is_between_attempts || std::exchange(missed_warning_, missed.signal) != 0) return;
    outputs_.say(fmt::format("the ranks have missed {}; the next ones get it once they have a handler for it",
                             signal_name(missed.signal)));
}

// Failover.

void Hub::hand_over(int code) {
    // Wait until the other departing launchers are gone. Until then, an election would need their votes.
    if (departures_.others_leave(settings_.own)) return;
    phase_ = Phase::stopped;
    const auto can_lead = [this](int each) { return each != settings_.own && table_[each].can_lead; };
    if (std::ranges::none_of(table_.in_state(State::present), can_lead))
        return decide(StopRequest{code, "got SIGTERM, and no other launcher can take over", SIGTERM});
    outputs_.send({settings_.own}, Finish{.code = code, .summary = "left the job", .job_goes_on = true});
}

void Hub::succeed(Succession succession, Time now) {
    const JobState& job = succession.job;
    settings_.job_id = job.job_id;
    for (int launcher = 0; launcher < table_.size(); ++launcher) {
        const auto index = static_cast<std::size_t>(launcher);
        table_[launcher] = {index < job.launchers.size() ? job.launchers[index] : NodeState(),
                            succession.awaited.at(index) ? State::awaited : State::lost};
    }
    table_[settings_.own].state = State::present;
    table_[settings_.own].host = settings_.host;
    attempts_.resume(job);
    policy_.resume(job.history, now);
    arrive_by_.reset();
    succession_ = std::move(succession);
    now_ = now;
    // Some launchers may already have exited with this code, so nothing may replace it, not even --timeout.
    if (const std::optional<Finish>& last = succession_->outcome)
        decide(StopRequest{last->code, last->summary, SIGTERM});
}

// Completes a failover. The loss of the old leader and of any other missing launchers counts as a single
// failure.
void Hub::take_over() {
    const Succession succession = *std::exchange(succession_, std::nullopt);
    const int predecessor = succession.predecessor;
    const LauncherTable::Entry& last = table_[predecessor];
    const std::string deed = predecessor == settings_.own
                                 ? "leads the job again"
                                 : fmt::format("takes over from launcher {} on {}", predecessor, last.host);
    outputs_.say(fmt::format("launcher {} on {} {}", settings_.own, settings_.host, deed));
    if (last.state == State::lost && !last.dropped)
        outputs_.add(record_of_node("node_dropped", last.host, "it is lost (" + succession.why + ")"));
    decide(Launched{ranks()});
    if (last.leaves_with) return decide(PlannedRestart{});
    decide(NodeLost{.launcher = predecessor,
                    .host = last.host,
                    .why = succession.why,
                    .ranks = attempts_.slot_table().rank_ids_of(predecessor),
                    .was_hub = true});
}

// Events about ranks, and the actions that the policy takes in response.

void Hub::take(Received& received) {
    if (!table_.believes(received.launcher, received.event)) return;
    std::visit(
        [&](auto& content) {
            if constexpr (requires { exchange_.take(0, content, now_); }) {
                exchange_.take(received.launcher, content, now_);
                check_fences();
            } else if constexpr (requires { collector_.take(0, content, now_); }) {
                collector_.take(received.launcher, content, now_);
            } else {
                this->on(received.launcher, content);
            }
        },
        received.event.message);
}

void Hub::on(int launcher, const RankStarted& started) {
    Record record = record_of(started, table_[launcher].host, attempts_.launch().attempt);
    if (started.job == 0 && options_.apps[app_of(options_.apps, started.rank)].is_service)
        record.values.emplace_back("service", true);
    outputs_.add(std::move(record));
}

void Hub::on(int launcher, const RankEnded& ended) {
    outputs_.add(record_of(ended));
    if (succession_) return;  // the rank was stopped because the old leader was lost
    exchange_.note_end(launcher, ended.id());
    status_.out_of_memory |= ended.out_of_memory;
    // Slurm, or a node that is shutting down, may signal the ranks before their launcher. Hold the input in
    // case the launcher's stop request is about to arrive.
    const bool by_stop_signal = is_stop_signal(ended.exit_code - exit_code_for_signal(0));
    const bool nodes_may_leave = options_.failure.recovers() && table_.size() > 1;
    if (by_stop_signal && policy_.running() && !options_.failure.independent &&
        (settings_.under_slurm || nodes_may_leave))
        departures_.hold(now_);
    if (!table_[launcher].leaves_with) decide(ended);
    // A rank that is still starting has no handler yet.
    if (const int signal = ended.exit_code - exit_code_for_signal(0); is_warning_signal(signal))
        on(launcher, WarningMissed{signal});
}

// srun acts on a task's exit, for example under --kill-on-bad-exit, so a task must not be kept waiting for
// ranks that it has nothing to do with. Slurm kills a launcher when its node's last task exits.
void Hub::on(int launcher, const TasksEnded& /*ended*/) {
    if (!policy_.are_ranks_apart()) return;
    if (launcher == settings_.own) return decide(Disband{});
    table_[launcher].dropped = true;
    table_[launcher].leaves_with = 0;
    outputs_.send({launcher}, StopRanks{});
}

void Hub::on(int launcher, const GpuChanged& change) {
    const std::string& host = table_[launcher].host;
    if (std::optional<Offer>& offer = table_[launcher].offer) offer->gpu_slots = change.gpu_slots;
    outputs_.add(record_of(change, host));
    const std::string news =
        change.healthy ? "passes its checks again" : change.consequence + ": " + change.reason;
    outputs_.say(fmt::format("GPU {} on {} {}", change.gpu, host, news));
}

void Hub::on(int launcher, const Checked& checked) {
    if (phase_ == Phase::staging) attempts_.take(launcher, checked);
}

void Hub::on(int /*launcher*/, const FromRank& from) {
    library_by_.reset();
    decide(from);
}

void Hub::on(int /*launcher*/, const RanksHung& hung) {
    if (!policy_.running()) return;
    show_stacks("the job has stalled; where its ranks are:", hung.stacks);
    const Failure failure{Reason::hang, kExitTimeout, hung.ranks, hung.host, hung.headline};
    decide(Stalled{failure, hung.are_the_cause, hung.what});
}

void Hub::decide(const Policy::Input& input) {
    if (departures_.holds()) return departures_.add(input);
    const bool was_restarting = policy_.restarting();
    if (const auto* const request = std::get_if<StopRequest>(&input)) interrupted_ |= request->by_signal();
    for (const Policy::Action& action : policy_.handle(input, job_time(now_)))
        std::visit([this](const auto& content) { this->act(content); }, action);
    outputs_.state_changed |= was_restarting != policy_.restarting();
}

void Hub::act(const Failure& failure) {
    attempts_.note_failure(failure);
    outputs_.state_changed = true;
    for (const ProcId id : failure.ranks) outputs_.add(record_of(failure, id));
}

void Hub::act(const Say& say) {
    if (!say.verdict || !settings_.keeps_verdict) return outputs_.add(say);
    status_.verdict = say.text;
    if (phase_ == Phase::stopping)
        outputs_.say("ending the job: " + say.text.substr(0, say.text.find_first_of(";\n")));
}

void Hub::act(const Respawn& respawn) {
    exchange_.note_respawn(respawn.rank);
    exchange_.send_to_owner({0, respawn.rank}, respawn);
}

void Hub::act(const UseSpare& use) {
    const int spare = attempts_.use_spare(use.rank);
    if (phase_ == Phase::preparing) return;  // the Launch has not been sent yet
    Launch launch = attempts_.launch();
    launch.replaces = true;
    outputs_.send({spare}, std::move(launch));
}

void Hub::act(const WantStacks& /*want*/) {
    collector_.query_stacks(now_, [this](const QueryResult& result) {
        show_stacks("where the ranks are at the --timeout:", result);
        decide(StacksShown{});
    });
}

void Hub::act(const WantCulprit& /*want*/) {
    collector_.query_stacks(now_, [this, attempt = attempts_.launch().attempt](const QueryResult& result) {
        if (attempt == attempts_.launch().attempt) decide(Looked{result});
    });
}

void Hub::show_stacks(const std::string& heading, const QueryResult& result) {
    outputs_.add(Record{"stacks", {{"groups", result.groups}}});
    outputs_.say(heading + '\n' + stacks_text(result.groups, "    ") + os::join(result.notes, "\n"));
}

// Ends the job if a fence is waiting for a lost launcher. This is needed only under --on-failure continue:
// under the other policies the ranks are either restarted, or abandon the fence themselves.
void Hub::check_fences() {
    const auto missed = attempts_.launch().goes_on ? exchange_.missed_launcher() : std::nullopt;
    if (!missed) return;
    fail(fmt::format("ranks wait in a fence for those that were lost with {}; {}", table_[*missed].host,
                     kCannotContinue));
}

}  // namespace rankrun::launcher
