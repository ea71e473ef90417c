#include "agent/agent.hpp"

#include <fmt/core.h>
#include <poll.h>

#include "agent/attempt.hpp"
#include "agent/detectors/detectors.hpp"
#include "agent/ending.hpp"
#include "agent/independent_tasks.hpp"
#include "agent/queries.hpp"
#include "agent/report.hpp"
#include "agent/warning_delivery.hpp"
#include "io/limits.hpp"
#include "ranks/process_tree.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// Whether the ssh relay, which reads this launcher's output, has died. Writes then fail before the front has
// died along with the relay. Such a failure must count as a lost node, and not as an error of the job.
bool has_lost_its_relay(const Role& role) {
    std::array<pollfd, 2> outputs{{{STDOUT_FILENO, 0, 0}, {STDERR_FILENO, 0, 0}}};
    return role.has_relay && ::poll(outputs.data(), outputs.size(), 0) > 0;
}

class Agent {
public:
    Agent(Setup& setup, Lifeline& front);
    [[noreturn]] void run();

private:
    std::unique_ptr<RankSet> make_rank_set(Setup& setup);
    void keep_warm();
    void prepare();
    void prepare_tasks();
    void connect();
    void send(Event event);
    void fail(const std::exception& error);

    void execute(const Launch& launch);
    void execute(const StopRanks& how);
    void execute(const StopServices& /*stop*/) { parts_.ranks.stop_services(); }
    void execute(const PassWarning& pass);
    void execute(const Finish& finish);
    void execute(const CheckNode& /*check*/) {}  // the NodeCheck detector handles it
    void execute(const KillRank& kill) {
        parts_.ranks.fail_rank({kill.job, kill.rank}, Reason::hang, kExitTimeout, kill.what);
    }
    void execute(const ReleaseTask& release) { independent_->release(release.rank); }
    void execute(const QueryOrder& order) { queries_.execute(order); }
    void execute(const QueryReply& reply) { queries_.execute(reply); }
    // All other orders are for the current attempt. There may be none, if it could not begin or its ranks
    // have been stopped.
    void execute(const auto& for_attempt) {
        if (attempt_) attempt_->execute(for_attempt);
    }

    void on_signal(const Signal& signal);
    void on_stop_signal(const Signal& signal);
    void report_missed_warning(int signal);
    void on_rank_end(RankEnded ended);
    void on_order(const Order& order);
    void release_held();
    void report_idle_after(std::size_t detector);

    void on_task_lost(int id);
    void on_hold(bool held);
    bool goes_on_without_hub();
    void on_detached(bool kills);
    void on_gave_up(const GaveUp& gave_up);
    void stop_ranks(const StopRanks& how, Callback then);

    EventLoop loop_;
    std::unique_ptr<RankSet> ranks_;
    AgentParts parts_;
    HubLink link_;
    std::vector<std::unique_ptr<Detector>> detectors_;
    Ending ending_;
    SignalInbox signals_;
    Watch front_gone_;
    std::optional<Attempt> attempt_;
    Queries queries_{parts_, detectors_};
    std::optional<IndependentTasks> independent_;
    std::optional<WarningDelivery> warning_;

    std::optional<StopRequest> failure_;
    bool lost_ranks_ = false;  // the agent ended its ranks because it lost contact with the hub
    bool had_unfinalized_rank_ = false, had_failed_rank_ = false;
    Record::Values job_details_;  // kept here until the report is opened
};

Agent::Agent(Setup& setup, Lifeline& front)
    : ranks_(make_rank_set(setup)),
      parts_{.setup = setup,
             .front = front,
             .loop = loop_,
             .to_hub =
                 [this](Event event) {
                     if (parts_.held) return parts_.held->push_back(std::move(event));
                     send(std::move(event));
                 },
             .release_held = [this] { release_held(); },
             .on_sign =
                 [this](ProcId id, RankSign sign) {
                     for (const auto& each : detectors_) each->on_rank(id, sign);
                 },
             .local_ranks = [this] { return attempt_ ? attempt_->local_ranks() : std::vector<LocalRank>(); },
             .leads = [this] { return link_.leads(); },
             .open_files = raise_open_file_limit(),
             .input{loop_, setup.spec.program.stdin_rank, setup.spec.failure, setup.role},
             .output{loop_, setup.spec.output},
             .ranks = *ranks_,
             .tasks = dynamic_cast<TaskRanks*>(ranks_.get()),
             .starter{loop_,
                      setup.spec.placement,
                      parts_.ranks,
                      {.setup_for = [this](ProcId id) { return attempt_->job(id.job).setup_for(id.rank); },
                       .on_running = [this](ProcId id,
                                            pid_t pid) { attempt_->job(id.job).on_running(id.rank, pid); },
                       .on_notice = [this](Notice notice) { parts_.to_hub(std::move(notice)); },
                       .start_elsewhere =
                           [this](ProcId id, const RankStarter::RankSetup& rank) {
                               return attempt_->job(id.job).start_in_task(id.rank, rank);
                           }}}},
      link_(
          loop_, setup, parts_.output,
          {.on_order = [this](const Stamped<Order>& order) { loop_.call([&] { on_order(order.message); }); },
           .on_hold = [this](bool held) { on_hold(held); },
           .on_detached = [this](bool kills) { on_detached(kills); },
           .on_gave_up = [this](const GaveUp& gave_up) { on_gave_up(gave_up); },
           .make_offer = [this] { return parts_.placer->offer(); }}),
      ending_(parts_, link_),
      signals_(loop_, [this](const Signal& signal) { on_signal(signal); }),
      front_gone_(loop_, front.fd(), Watch::For::reading, [this] { ending_.abandon(); }) {
    if (setup.spec.failure.restarts_warm) keep_warm();
    if (!setup.spec.failure.independent) return;
    parts_.output.keep_open_pipes();
    independent_.emplace(parts_, link_, queries_, [this](const StopRequest& request) {
        stop_ranks({request.signal}, [this, code = request.code] { ending_.begin({code}); });
    });
}

std::unique_ptr<RankSet> Agent::make_rank_set(Setup& setup) {
    const RankSet::Handlers handlers{
        .on_death = [this](RankEnded& ended) { attempt_->job(ended.job).retire(ended); },
        .on_end = [this](RankEnded ended) { on_rank_end(std::move(ended)); },
        .on_sign = [this](ProcId id, RankSign sign) { parts_.on_sign(id, sign); },
        .on_notice = [this](const std::string& text) { parts_.to_hub(Notice{text}); },
        .on_only_services = [this] { parts_.to_hub(OnlyServicesRun{}); }};
    if (setup.tasks.empty()) return std::make_unique<RankSet>(loop_, setup.spec.timeouts.grace, handlers);
    const TaskRanks::TaskHandlers for_tasks{
        .on_running = [this](ProcId id, pid_t pid) { attempt_->job(0).on_running(id.rank, pid); },
        .on_notice = [this](Notice notice) { parts_.to_hub(std::move(notice)); },
        .on_signal =
            [this](const Signal& signal) {
                if (is_warning_signal(signal.number)) return report_missed_warning(signal.number);
                if (!ending_.told_to_stop()) on_stop_signal(signal);
            },
        .on_lost = [this](int id) { on_task_lost(id); }};
    return std::make_unique<TaskRanks>(loop_, setup.spec.timeouts.grace, handlers, for_tasks, setup.tasks);
}

void Agent::keep_warm() {
    const JobSpec& spec = parts_.setup.spec;
    WarmPool::Handlers handlers;
    if (spec.verbosity.verbose) {
        handlers.on_progress = [this](const std::string& text) { parts_.output.say(text); };
    }
    if (spec.node_rules.spares > 0 || spec.is_open())
        handlers.on_log = [this](std::string log) { parts_.to_hub(Imports{std::move(log)}); };
    parts_.starter.keep_warm(parts_.setup.role.scheduler, std::move(handlers));
}

void Agent::run() {
    // Hardware discovery can take seconds, so it runs while the front is at the rendezvous, and before the
    // link's heartbeats are due. Its errors are held until the link is open, so that they end the job on
    // every node.
    std::exception_ptr unprepared;
    try {
        prepare();
    } catch (const std::exception&) {
        unprepared = std::current_exception();
    }
    connect();
    // Open the report only if the programs were found: in "--report ./app input", ./app must not be
    // overwritten.
    if (link_.leads() && parts_.programs.size() == parts_.setup.users.size())
        link_.open_report(std::move(job_details_));
    loop_.post([this, unprepared] {
        if (unprepared) std::rethrow_exception(unprepared);
        if (failure_) return;
        for (const std::string& warning : parts_.setup.role.warnings) parts_.to_hub(Notice{warning});
        link_.send_offer();
        detectors_ = make_detectors(parts_, parts_.setup.spec);
    });
    front_gone_.start();
    loop_.run([this](const std::exception& error) { fail(error); });
    ending_.abandon();
}

void Agent::prepare() {
    Setup& setup = parts_.setup;
    prepare_environment_for_pmix_server();
    if (parts_.tasks != nullptr) {
        prepare_tasks();
    } else {
        for (std::size_t app = 0; app < setup.users.size(); ++app)
            parts_.programs.push_back(
                find_program(setup.spec.program, setup.commands[app], setup.users[app]));
        parts_.placer = std::make_unique<Placer>(setup.spec.apps, setup.spec.layout, setup.spec.placement,
                                                 setup.role, setup.inherited);
    }
    if (std::ranges::all_of(setup.spec.apps,
                            [](const App& app) { return app.traits.traps_only_other_signals; }))
        parts_.ranks.expect_no_trap_for_usr();
    parts_.pmix_store = choose_pmix_store(setup.spec, setup.role, setup.users.front());

    if (setup.role.launcher == 0 && !setup.spec.report.path.empty())
        job_details_ = job_details(setup.spec.start, setup.role.scheduler, parts_.placer->driver_version());
    parts_.placer->use_claims(setup.folders.private_folder());
    setup.folders.make_shared_memory_folder();
}

void Agent::prepare_tasks() {
    Setup& setup = parts_.setup;
    for (const Task& task : setup.tasks) {
        if (task.hello.error) throw ExitError(task.hello.error->code, task.hello.error->text);
        parts_.programs.emplace_back(task.hello.program);
        // The first task's streams are this process's own.
        if (&task != &setup.tasks.front()) parts_.output.add_console(task.out.get(), task.err.get());
    }
    TaskPlacer::take_cpus_of(setup.tasks);
    auto placer = std::make_unique<TaskPlacer>(setup.spec.apps, setup.spec.layout, setup.spec.placement,
                                               setup.role, setup.inherited, setup.tasks);
    parts_.task_placer = placer.get();
    parts_.placer = std::move(placer);
}

void Agent::connect() {
    if (parts_.setup.role.has_links()) {
        const auto contact_info = parts_.front.receive();
        if (!contact_info) ending_.abandon();
        parts_.setup.hub.contact_info = wire::decode<ContactInfo>(*contact_info);
    }
    link_.open();
}

void Agent::send(Event event) {
    if (independent_) return independent_->send(std::move(event));
    link_.send(std::move(event));
}

// Only the first error is reported; the rest tend to follow from it.
void Agent::fail(const std::exception& error) {
    if (has_lost_its_relay(parts_.setup.role)) ending_.abandon();
    if (attempt_) attempt_->halt();
    if (failure_) return;
    const std::string place = parts_.setup.role.has_links() ? fmt::format("on {}: ", host_name()) : "";
    failure_ = StopRequest{exit_code_for(error), place + error.what(), SIGTERM};
    if (ending_.begun()) return ending_.report_late_error(*failure_);
    parts_.to_hub(*failure_);
}

void Agent::execute(const Launch& launch) {
    if (launch.job > 0) {
        if (attempt_) attempt_->execute(launch);
        return;
    }
    if (ending_.told_to_stop() || failure_) return;
    const NodeAssignment node = node_of_launcher(launch.layout, parts_.setup.role.launcher);
    if (const std::string notice = parts_.input.assign(node, launch.attempt, launch.input_is_elsewhere);
        !notice.empty())
        parts_.to_hub(Notice{notice});
    if (parts_.tasks != nullptr && launch.attempt == 0) parts_.tasks->assign_input(launch.input_is_elsewhere);
    queries_.begin(launch);
    for (const auto& each : detectors_) each->on_attempt();
    attempt_.emplace(parts_, launch);
}

void Agent::execute(const StopRanks& how) {
    if (how.disbands && !link_.leads()) {
        link_.send(Idle{});
        independent_->go_on_alone();
        if (failure_) parts_.to_hub(*failure_);  // the hub may not have acted on it
        return;
    }
    stop_ranks(how, [this, restarts = how.restarts] { report_idle_after(restarts ? 0 : detectors_.size()); });
}

void Agent::execute(const PassWarning& pass) {
    if (!attempt_) return;
    const std::vector<App>& apps = parts_.setup.spec.apps;
    std::vector<int> ranks =
        node_of_launcher(attempt_->launch().layout, parts_.setup.role.launcher).all_ranks();
    std::erase_if(ranks, [&apps](int rank) { return apps[app_of(apps, rank)].is_service; });
    warning_.emplace(parts_, pass.signal, std::move(ranks));
}

void Agent::report_missed_warning(int signal) {
    if (signal != 0 && parts_.setup.spec.failure.action == OnFailure::restart)
        parts_.to_hub(WarningMissed{signal});
}

// Tells the hub that this launcher is idle, once all detectors from index `detector` on are ready to restart.
void Agent::report_idle_after(std::size_t detector) {
    if (detector >= detectors_.size()) return parts_.to_hub(Idle{parts_.input.bytes_read()});
    detectors_[detector]->before_restart([this, detector] { report_idle_after(detector + 1); });
}

void Agent::on_order(const Order& order) {
    if (independent_ && independent_->is_alone()) return;
    for (const auto& each : detectors_) each->on_order(order);
    std::visit([this](const auto& content) { this->execute(content); }, order);
}

// Sends the held events to the hub. The GPUs' health has just been polled, so this is also the time to
// reserve a GPU for a failed rank's replacement.
void Agent::release_held() {
    for (Event& event : std::exchange(parts_.held, std::nullopt).value_or(std::vector<Event>())) {
        auto* const ended = std::get_if<RankEnded>(&event);
        if (ended != nullptr && ended->reason != Reason::none && ended->job == 0 && attempt_)
            attempt_->job(0).reserve_gpu(*ended);
        send(std::move(event));
    }
}

void Agent::execute(const Finish& finish) {
    parts_.starter.cool_down();
    if (!had_unfinalized_rank_) forget_mpich_4(parts_.setup.folders.shared_memory_folder());
    if (!had_failed_rank_) parts_.setup.folders.note_clean_end();
    ending_.begin(finish);
    if (failure_ && finish.code == 0) ending_.report_late_error(*failure_);
}

void Agent::on_signal(const Signal& signal) {
    if (signal.number == SIGCHLD) return parts_.ranks.reap(signal.sender);
    // When the front dies, the agent receives SIGCONT, and also SIGHUP if it was stopped. Neither is meant
    // for the job.
    if (parts_.front.front_is_gone()) ending_.abandon();
    // Slurm signals the tasks too, and they report a signal that ends the job.
    const bool is_chosen = std::ranges::count(parts_.setup.spec.failure.stop_signals, signal.number) > 0;
    const bool stops = (is_stop_signal(signal.number) || is_chosen) &&
                       (parts_.tasks == nullptr || signal.source != Signal::Source::slurm);
    if (link_.leads() && (stops || signal.number == SIGTSTP || signal.number == SIGCONT))
        link_.tell_hub(Hub::Suspended{signal.number == SIGTSTP});
    if (signal.number == SIGWINCH) parts_.output.copy_window_size();
    if (stops) return on_stop_signal(signal);
    if (is_warning_signal(signal.number) && (!attempt_ || parts_.ranks.is_stopping()))
        report_missed_warning(signal.number);
    parts_.ranks.forward(signal);
}

void Agent::on_stop_signal(const Signal& signal) {
    const bool first = !ending_.told_to_stop();
    ending_.on_stop_signal(signal.number);
    if (signal.source == Signal::Source::slurm && parts_.setup.spec.failure.leaves_grace_to_slurm)
        parts_.ranks.lift_grace();
    if (ending_.hurried()) return parts_.ranks.hurry();
    if (attempt_) attempt_->halt();
    if (has_children()) parts_.setup.folders.note_shared_memory();
    // Every launcher gets a signal from these sources. Any other is passed on by the hub.
    const bool reaches_all = signal.source == Signal::Source::slurm || signal.source == Signal::Source::ssh;
    if (reaches_all || is_stop_signal(signal.number)) parts_.ranks.forward(signal);
    if (!first) return;
    if (signal.source == Signal::Source::slurm) link_.expect_kill(signal_name(signal.number));
    parts_.to_hub(StopRequest{exit_code_for_signal(signal.number), "got " + signal_name(signal.number),
                              reaches_all ? 0 : signal.number});
}

void Agent::on_rank_end(RankEnded ended) {
    parts_.on_sign(ended.id(), RankSign::ended);
    had_unfinalized_rank_ |= ended.unfinalized;
    had_failed_rank_ |= ended.exit_code != 0;
    // loop_.call() catches any error, because the remaining ranks must still be reaped.
    loop_.call([&] {
        const bool failed = ended.reason != Reason::none;
        std::string tail = parts_.output.stderr_tail(ended.id(), failed);
        if (const auto notice = notice_on_closed_pmi(tail)) parts_.to_hub(*notice);
        if (!failed) return;
        ended.stderr_tail = std::move(tail);
        for (const auto& each : detectors_) each->on_failure();
    });
    parts_.to_hub(std::move(ended));
}

// Slurm does not start a task again, so a job that recovers must do without this whole node.
void Agent::on_task_lost(int id) {
    if (!parts_.setup.spec.failure.recovers() || ending_.begun()) return;
    parts_.output.say(fmt::format("task {} on {} was killed, so the node leaves the job", id, host_name()));
    ending_.abandon();
}

void Agent::on_hold(bool held) {
    if (!held || !independent_ || !independent_->needs_no_hub()) parts_.ranks.hold(held);
}

// Call this when the hub is lost. Returns false if the ranks cannot go on without it.
bool Agent::goes_on_without_hub() {
    if (!independent_ || !attempt_ || (!independent_->needs_no_hub() && !independent_->is_alone()))
        return false;
    link_.quit();
    independent_->go_on_alone();
    return true;
}

void Agent::on_detached(bool kills) {
    if (goes_on_without_hub()) return;
    lost_ranks_ = attempt_ && attempt_->has_ranks();
    if (!kills) parts_.ranks.hold(/*held=*/false);
    stop_ranks(kills ? StopRanks{SIGKILL} : StopRanks{SIGTERM, parts_.setup.spec.failure.save_signal},
               [this] {
                   parts_.ranks.hold(/*held=*/false);
                   attempt_.reset();
                   link_.ranks_are_gone();
               });
    if (kills) parts_.ranks.hurry();
}

void Agent::on_gave_up(const GaveUp& gave_up) {
    if (goes_on_without_hub()) return;
    const std::string verdict =
        fmt::format("on {}: {}{}", host_name(), gave_up.why, lost_ranks_ ? "; stopped the ranks here" : "");
    ending_.begin_alone(verdict, gave_up);
    if (failure_) ending_.report_late_error(*failure_);
}

void Agent::stop_ranks(const StopRanks& how, Callback then) {
    if (attempt_) attempt_->halt();
    for (const auto& each : detectors_) each->on_stop();
    // If the job is ending instead, a rank that is slow to start must still be told to save.
    if (warning_ && how.restarts) {
        report_missed_warning(warning_->owed_signal());
        warning_.reset();
    }
    // Reap first, so that ranks which have already died count as having ended by themselves.
    parts_.ranks.reap(0);
    if (has_children()) parts_.setup.folders.note_shared_memory();
    parts_.ranks.stop(how, [this, then = std::move(then)](const std::vector<Process>& stuck) {
        if (!stuck.empty()) parts_.output.say(unkillable_text(stuck));
        // Destroy the attempt only if a restart may follow, which happens later on the loop. Otherwise the
        // launcher is about to exit, and the teardown would be wasted.
        if (attempt_ && attempt_->launch().restarts) attempt_.reset();
        loop_.call([this] { parts_.output.expect_no_more(); });
        queries_.ranks_are_gone();
        then();
    });
    if (ending_.hurried()) parts_.ranks.hurry();
}

}  // namespace

void run_agent(Setup& setup, Lifeline& front) {
    Agent agent(setup, front);
    agent.run();
}

}  // namespace rankrun::launcher
