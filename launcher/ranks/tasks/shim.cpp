#include "ranks/tasks/shim.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <thread>

#include "io/connection.hpp"
#include "io/console.hpp"
#include "io/descriptor_passing.hpp"
#include "io/limits.hpp"
#include "ranks/input.hpp"
#include "ranks/job_folders.hpp"
#include "ranks/mpi_leftovers.hpp"
#include "ranks/rank_starter.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// Slurm may signal a rank before its task.
constexpr auto kSignalWait = std::chrono::milliseconds(250);
// A rank notices a dying GPU before the next poll would, so its failure waits this long for a fresh one.
constexpr auto kPollWait = std::chrono::seconds(2);
// Slurm reports a task's exit and its output on separate connections. Under --kill-on-bad-exit, srun quits
// without the output that is still on its way, which TCP may hold back for 40 ms.
constexpr auto kMessageWait = std::chrono::milliseconds(100);

class Shim {
public:
    Shim(ShimSetup& setup, Lifeline& front);
    [[noreturn]] void run();

private:
    void send(const TaskEvent& event) { agent_.send_frame(wire::encode(event)); }
    void execute(StartRank start);
    void execute(const AssignInput& order) {
        input_.assign({.first_rank = setup_.task, .ranks = 1}, 0, order.is_elsewhere);
    }
    void execute(const SignalRank& order);
    void execute(const HoldRank& hold) { ranks_.hold(hold.held); }
    void execute(const FailRank& /*fail*/) {
        ranks_.fail_rank(id(), Reason::signal, kExitError, "was killed");
    }
    void execute(const StopRanks& how);
    void execute(const HurryStop& /*hurry*/) { ranks_.hurry(); }
    void execute(const WatchGpus& watch);
    void execute(const ExitTask& exit);

    ProcId id() const { return {0, start_.rank}; }
    RankStarter::RankSetup setup_for_rank();
    void reach_folders(os::Environment& environment);
    void on_signal(const Signal& signal);
    void on_end(RankEnded ended);
    void report_end();
    void poll_gpus();
    // What an independent rank leaves running when it ends by itself is Slurm's to wait for or to kill, as it
    // is without rankrun.
    bool leaves_helpers() const { return setup_.independent && own_end_; }
    [[noreturn]] void on_agent_gone();
    [[noreturn]] void leave(int code);
    [[noreturn]] void finish(int code, int signal);

    ShimSetup& setup_;
    Lifeline& front_;
    const std::chrono::system_clock::time_point began_ = std::chrono::system_clock::now();
    EventLoop loop_;
    Channel agent_;
    RankInput input_;
    RankSet ranks_;
    RankStarter starter_;
    SignalInbox signals_;
    Watch front_gone_;

    // These describe the latest rank.
    StartRank start_{.rank = -1};
    std::optional<Program> program_;
    placement::RankPlan plan_;
    std::vector<os::UniqueFd> descriptors_;
    std::optional<RankEnded> own_end_;  // set if it has ended by itself
    std::optional<RankExited> unreported_;
    Timer report_timer_{loop_, [this] { report_end(); }};

    os::UniqueFd terminal_{::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    std::string own_folder_;
    bool stopping_ = false, stopped_by_slurm_ = false;

    std::optional<Placer> gpus_;  // set if this task checks its own GPUs
    Timer poll_timer_{loop_, [this] { poll_gpus(); }};
};

Shim::Shim(ShimSetup& setup, Lifeline& front)
    : setup_(setup),
      front_(front),
      agent_(
          loop_, std::move(setup.sockets.messages), kLongestTaskMessage,
          [this](std::string_view frame) {
              auto order = wire::decode<TaskOrder>(frame);
              loop_.call(
                  [&] { std::visit([this](auto& content) { this->execute(std::move(content)); }, order); });
          },
          [this](const std::string& /*why*/) { on_agent_gone(); }),
      input_(loop_, setup.independent ? setup.task : setup.stdin_rank, setup.job.failure, setup.role),
      ranks_(loop_, setup.job.timeouts.grace,
             {.on_death = [this](RankEnded& ended) { starter_.confirm_dead(ended.id()); },
              .on_end = [this](RankEnded ended) { on_end(std::move(ended)); },
              .on_sign = [this](ProcId /*id*/, RankSign sign) { send(RankChanged{sign}); },
              .on_notice = [this](const std::string& text) { send(Notice{text}); }}),
      starter_(loop_, setup.placement, ranks_,
               {.setup_for = [this](ProcId /*id*/) { return setup_for_rank(); },
                .on_running = [this](ProcId /*id*/, pid_t pid) { send(RankRuns{pid}); },
                .on_notice = [this](const Notice& notice) { send(notice); }}),
      signals_(loop_, [this](const Signal& signal) { on_signal(signal); }),
      front_gone_(loop_, front.fd(), Watch::For::reading, [this] { leave(exit_code_for_signal(SIGKILL)); }) {}

void Shim::run() {
    if (setup_.job.apps[0].traits.traps_only_other_signals) ranks_.expect_no_trap_for_usr();

    if (setup_.job.failure.restarts_warm) {
        const auto tell = [this](const std::string& text) {
            if (setup_.job.verbosity.verbose) send(Notice{text});
        };
        starter_.keep_warm(setup_.role.scheduler, {.on_progress = tell});
    }
    front_gone_.start();
    loop_.run([this](const std::exception& error) {
        send(StopRequest{exit_code_for(error), error.what(), SIGTERM});
    });
    leave(kExitError);
}

void Shim::execute(StartRank start) {
    descriptors_ = receive_descriptors(setup_.sockets.descriptors.get());
    if (descriptors_.size() < 2) throw resource_error("cannot receive a rank's descriptors", EMFILE);
    descriptors_.resize(3);
    start_ = std::move(start);
    if (start_.attempt > 0) {
        const std::string notice = input_.assign({.first_rank = start_.rank, .ranks = 1}, start_.attempt,
                                                 /*input_is_elsewhere=*/false);
        if (!notice.empty()) send(Notice{notice});
    }
    starter_.queue(id());
}

RankStarter::RankSetup Shim::setup_for_rank() {
    program_.emplace(start_.program);
    plan_ = {.cpus = placement::IdSet::parse(start_.cpus),
             .numa = placement::IdSet::parse(start_.numa),
             .bind_cpus = !start_.cpus.empty(),
             .memory = start_.memory};
    os::Environment environment = environment_of(start_.environment);
    reach_folders(environment);
    const int input = input_.fd(start_.rank);
    const bool reads_terminal = input == STDIN_FILENO && ::tcgetpgrp(STDIN_FILENO) > 0;
    return {.program = *program_,
            .environment = std::move(environment),
            .plan = plan_,
            .request = {.standard = {input, descriptors_[0].get(), descriptors_[1].get()},
                        .extra = descriptors_[2].get(),
                        .kept = setup_.kept_descriptors,
                        .group = reads_terminal ? front_.front_group() : 0,
                        .leave_terminal = reads_terminal ? -1 : terminal_.get(),
                        .open_files = raise_open_file_limit(),
                        .keeps_sigpipe_ignored = start_.keeps_sigpipe_ignored},
            .owned = {std::move(descriptors_[0]), std::move(descriptors_[1]), std::move(descriptors_[2])},
            .recovers = start_.recovers};
}

// If each task runs in a container of its own, the rank may be unable to see the agent's folder. The rank can
// still write its files into a folder of the same name, but the agent then misses them.
void Shim::reach_folders(os::Environment& environment) {
    if (::access(start_.private_folder.c_str(), F_OK) == 0) return;
    if (!setup_.independent) {
        throw Error(
            fmt::format("task {} cannot see {}, since each task has a container of its own; put rankrun "
                        "before the container's command, or set TMPDIR to a folder that all of them mount",
                        setup_.task, start_.private_folder));
    }
    make_folders(start_.private_folder, 0700);
    own_folder_ = start_.private_folder;
    environment.erase("RANKRUN_CONTROL");
}

void Shim::execute(const SignalRank& order) {
    if (order.is_for_job) {
        ranks_.forward({.number = order.signal});
    } else {
        ranks_.signal({}, order.signal);
    }
}

// An independent task passes every signal on, and leaves the rest to its program, as if that were the task.
// Otherwise a stop signal ends the whole job.
void Shim::on_signal(const Signal& signal) {
    if (signal.number == SIGCHLD) return ranks_.reap(signal.sender);
    if (front_.front_is_gone()) leave(exit_code_for_signal(SIGKILL));
    if (is_warning_signal(signal.number) && (stopping_ || ranks_.pid_of(id()) == 0))
        send(TaskSignalled{signal.number});
    if (!is_stop_signal(signal.number)) return ranks_.forward(signal);

    const bool by_slurm = signal.source == Signal::Source::slurm;
    stopped_by_slurm_ |= by_slurm;
    if (by_slurm && setup_.leaves_grace_to_slurm) ranks_.lift_grace();
    if (setup_.independent && start_.rank < 0) leave(exit_code_for_signal(signal.number));
    if (!setup_.independent) send(TaskSignalled{signal.number, by_slurm});
    if (setup_.independent || by_slurm) ranks_.forward(signal);
}

void Shim::on_end(RankEnded ended) {
    const bool failed = ended.reason != Reason::none && !stopping_;
    const bool by_stop_signal = is_stop_signal(ended.exit_code - exit_code_for_signal(0));
    if (!stopping_) own_end_ = ended;
    unreported_ = {std::move(ended), stopping_};
    if (failed && by_stop_signal && setup_.independent && !stopped_by_slurm_)
        return report_timer_.start(kSignalWait);
    if (!failed || !gpus_) return report_end();
    report_timer_.start(kPollWait);
    if (poll_timer_.active()) poll_gpus();
}

void Shim::report_end() {
    report_timer_.stop();
    if (!unreported_) return;
    if (setup_.independent) unreported_->ended.stopped = unreported_->by_order || stopped_by_slurm_;
    send(*std::exchange(unreported_, std::nullopt));
}

void Shim::execute(const WatchGpus& /*watch*/) {
    gpus_.emplace(setup_.job.apps, setup_.job.layout, setup_.placement, setup_.role, setup_.environment);
    for (const std::string& warning : gpus_->health_warnings()) send(Notice{warning});
    if (!gpus_->can_poll()) return gpus_.reset();
    poll_gpus();
}

// While a poll runs, poll_timer_ is not active.
void Shim::poll_gpus() {
    poll_timer_.stop();
    const auto health = std::make_shared<std::optional<Placer::Health>>();
    using Depth = placement::HealthMonitor::Depth;
    loop_.in_background(
        [this, health, depth = unreported_ ? Depth::thorough : Depth::routine] {
            *health = gpus_->poll(depth);
        },
        [this, health, is_awaited = unreported_.has_value()](bool /*succeeded*/) {
            if (*health) send(GpuNews{encode_health(**health)});
            if (is_awaited) report_end();
            poll_timer_.start(std::chrono::seconds(unreported_ ? 0 : 1));
        });
}

void Shim::execute(const StopRanks& how) {
    starter_.clear_queue();
    descriptors_.clear();
    ranks_.reap(0);  // a rank that has already died has ended by itself
    report_end();
    if (leaves_helpers()) return send(TaskIdle{});
    stopping_ = true;
    if (has_children() && !start_.shared_memory_folder.empty())
        note_mpi_files(began_, start_.shared_memory_folder);
    ranks_.stop(how, [this](const std::vector<Process>& stuck) {
        if (!stuck.empty()) send(Notice{.text = unkillable_text(stuck), .explains_error = true});
        stopping_ = false;
        send(TaskIdle{});
    });
}

// srun tells a crash from an exit, so an independent task dies of the signal that killed its rank.
void Shim::execute(const ExitTask& exit) {
    if (exit.code != 0) std::this_thread::sleep_for(kMessageWait);
    if (!leaves_helpers()) leave(exit.code);
    const bool was_killed = own_end_->reason == Reason::signal && own_end_->code == exit.code;
    finish(exit.code, was_killed ? exit.code - exit_code_for_signal(0) : 0);
}

// If no rank has started, the task that started the agent has said why.
void Shim::on_agent_gone() {
    if (ranks_.pid_of(id()) != 0) {
        pause_in_case_of_kill();
        say(fmt::format("killed rank {}, since its node's launcher has died", start_.rank));
    }
    leave(kExitError);
}

void Shim::leave(int code) {
    kill_descendants(std::chrono::seconds(30));
    finish(code, 0);
}

void Shim::finish(int code, int signal) {
    remove_mpi_segments(began_);
    remove_folder(own_folder_);
    input_.let_discarding_end();
    front_.finish(code, signal);
}

}  // namespace

void run_shim(ShimSetup& setup, Lifeline& front) {
    Shim shim(setup, front);
    shim.run();
}

}  // namespace rankrun::launcher
