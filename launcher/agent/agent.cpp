#include "agent/agent.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "agent/attempt.hpp"
#include "exit_codes.hpp"
#include "hub/hub.hpp"
#include "link/uplink.hpp"
#include "output/messages.hpp"
#include "slurm/status_file.hpp"
#include "supervision/limits.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

class Agent {
public:
    Agent(Setup& setup, Lifeline& front);
    [[noreturn]] void run();

private:
    void prepare();
    void connect();
    void to_hub(ToHub message);
    void fail(const std::exception& error);
    void own_up();
    ServerHooks hooks();

    void receive(const ToAgent& message) {
        std::visit([this](const auto& content) { this->on(content); }, message);
    }
    void on(const Launch& launch);
    void on(const StopRanks& how);
    void on(const Finish& finish);
    void on(const KillRank& kill) { ranks_.condemn(kill.rank, Reason::hang, kExitTimeout, kill.what); }
    void on(const Respawn& respawn) { attempt_.value().respawn(respawn.rank); }
    void on(const Ping& /*ping*/) {}
    // These may find no attempt: this launcher has no ranks, or they have been stopped.
    void on(const TellRanks& tell) { attempt_ ? attempt_->tell_ranks(tell.message) : void(); }
    void on(const Fence& fence) { attempt_ ? attempt_->complete(fence) : void(); }
    void on(const ModexRequest& request) { attempt_ ? attempt_->pmix().answer(request) : void(); }
    void on(const ModexReply& reply) { attempt_ ? attempt_->pmix().complete(reply) : void(); }

    void on_signal(const Signal& signal);
    void on_stop_signal(const Signal& signal);
    void on_rank_end(RankEnded ended);
    void on_gpu_change(const placement::HealthChange& change);
    void release_held();
    void on_hub_lost(const std::string& why, bool cut_off);
    void stop_ranks(const StopRanks& how, Callback then);
    void flush_and_leave();
    [[noreturn]] void leave();
    [[noreturn]] void abandon();

    Setup& setup_;
    Lifeline& front_;
    const rlimit open_files_ = raise_open_file_limit();
    EventLoop loop_;
    RankInput input_;
    Forwarder output_;
    RankSet ranks_;
    HangWatch hangs_;
    SignalInbox signals_;
    Watch front_gone_;
    Timer last_call_, gpu_check_;
    std::vector<ToHub> held_;  // while gpu_check_ runs
    std::optional<Program> program_;
    std::optional<Placer> placer_;
    std::optional<PmixServer> pmix_;
    std::optional<Attempt> attempt_;
    std::optional<Hub> hub_;
    std::optional<Uplink> uplink_;

    std::optional<int> exit_code_;  // set once the job is over
    std::optional<int> jobs_code_;  // as the hub gave it
    int interrupts_ = 0;
    bool told_to_stop_ = false;
    std::optional<StopRequest> failure_;
};

Agent::Agent(Setup& setup, Lifeline& front)
    : setup_(setup),
      front_(front),
      input_(loop_, setup.options, setup.context),
      output_(loop_, setup.options),
      ranks_(loop_, setup.options.grace,
             {.on_death = [this](RankEnded& ended) { attempt_->retire(ended); },
              .on_end = [this](RankEnded ended) { on_rank_end(std::move(ended)); },
              .on_stop = [this](int rank, bool stopped) { hangs_.stopped(rank, stopped); }}),
      hangs_(loop_, setup.options.hang_timeout,
             [this](int rank) {
                 on(KillRank{rank, fmt::format("was silent for {} (--hang-timeout), and was killed",
                                               duration_text(setup_.options.hang_timeout))});
             }),
      signals_(loop_, [this](const Signal& signal) { on_signal(signal); }),
      front_gone_(loop_, front.fd(), Watch::For::reading, [this] { abandon(); }),
      last_call_(loop_, [this] { leave(); }),
      gpu_check_(loop_, [this] { release_held(); }) {}

void Agent::run() {
    // Discovery can take seconds. It runs while the front meets the other launchers, and before the link's
    // heartbeats are due; its errors wait for the link, so that they end the job on every node.
    std::exception_ptr unprepared;
    try {
        prepare();
    } catch (const std::exception&) {
        unprepared = std::current_exception();
    }
    connect();
    // If the report's name was forgotten, it is the program's, and what follows is no program.
    if (hub_ && program_) hub_->open_report();
    loop_.post([this, unprepared] {
        if (unprepared) std::rethrow_exception(unprepared);
        if (failure_) return;
        for (const std::string& warning : setup_.context.warnings) to_hub(Notice{warning});
        to_hub(placer_->offer());
        placer_->watch(loop_, [this](const placement::HealthChange& change) { on_gpu_change(change); });
    });
    front_gone_.start();
    loop_.run([this](const std::exception& error) { fail(error); });
    abandon();
}

void Agent::prepare() {
    prepare_environment_for_pmix_server();
    program_.emplace(setup_.options.command, setup_.user);
    placer_.emplace(setup_.options, setup_.context, setup_.inherited);
    setup_.folders.private_folder();
}

void Agent::connect() {
    const Context& context = setup_.context;
    if (context.launchers > 1) {
        const auto invitation = front_.receive();
        if (!invitation) abandon();
        setup_.door.invitation = wire::decode<Invitation>(*invitation);
    }
    if (context.launcher > 0) {
        uplink_.emplace(
            loop_, setup_.door.invitation, context.launcher, setup_.link_timeout,
            Uplink::Handlers{[this](const ToAgent& message) { receive(message); },
                             [this](const std::string& why, bool cut_off) { on_hub_lost(why, cut_off); }});
        return;
    }
    hub_.emplace(loop_, setup_,
                 Hub::Handlers{[this](ToAgent message) {
                                   loop_.post([this, message = std::move(message)] { receive(message); });
                               },
                               [this](std::string_view text) { output_.say(text); }});
}

void Agent::to_hub(ToHub message) {
    if (gpu_check_.active()) return held_.push_back(std::move(message));
    if (uplink_) return uplink_->send(message);
    loop_.post([this, message = std::move(message)]() mutable { hub_->receive(0, std::move(message)); });
}

// Only the first error is reported; the rest tend to follow from it.
void Agent::fail(const std::exception& error) {
    if (attempt_) attempt_->halt();
    if (failure_) return;
    const std::string place = setup_.context.launchers > 1 ? fmt::format("on {}: ", host_name()) : "";
    failure_ = StopRequest{exit_code_for(error), place + error.what(), SIGTERM};
    exit_code_ ? own_up() : to_hub(*failure_);
}

// For an error that came too late for the hub to hear of it.
void Agent::own_up() {
    if (*exit_code_ == 0) exit_code_ = failure_->code;
    output_.say(failure_->text);
}

ServerHooks Agent::hooks() {
    return {[this](ToHub message) { to_hub(std::move(message)); },
            [this](int rank, Reason reason, int code, const std::string& what) {
                ranks_.condemn(rank, reason, code, what);
            },
            [this](int rank, int stream, std::string text) {
                return output_.print(rank, stream, std::move(text));
            }};
}

void Agent::on(const Launch& launch) {
    const auto& seats = launch.layout.seats;
    const auto seat = std::find_if(seats.begin(), seats.end(), [this](const Seat& each) {
        return each.launcher == setup_.context.launcher;
    });
    if (seat == seats.end() || told_to_stop_ || failure_) return;
    if (const std::string notice = input_.assign(*seat, launch.attempt); !notice.empty())
        to_hub(Notice{notice});
    if (seat->ranks == 0) return;
    attempt_.emplace(Workshop{loop_, setup_, *placer_, *program_, input_, output_, ranks_, hangs_, pmix_,
                              hooks(), front_.front_group(), open_files_},
                     launch, *seat);
}

void Agent::on(const StopRanks& how) {
    stop_ranks(how, [this] { to_hub(Idle{input_.bytes_read()}); });
}

void Agent::on(const Finish& finish) {
    if (uplink_) {
        uplink_->close();
        // Under srun, node 0's words reach the same terminal.
        if (setup_.context.mode == Mode::joined) output_.say(finish.summary);
    }
    exit_code_ = jobs_code_ = finish.code;
    if (failure_ && finish.code == 0) own_up();
    flush_and_leave();
}

void Agent::on_signal(const Signal& signal) {
    if (signal.number == SIGCHLD) return ranks_.reap(signal.sender);
    const bool stops = is_stop_signal(signal.number);
    if (hub_ && (stops || signal.number == SIGTSTP || signal.number == SIGCONT))
        hub_->suspend(signal.number == SIGTSTP);
    if (stops) return on_stop_signal(signal);
    if (signal.number == SIGWINCH) output_.copy_window_size();
    if (signal.number == SIGTSTP || signal.number == SIGCONT) hangs_.pause(signal.number == SIGTSTP);
    ranks_.forward(signal);
}

void Agent::on_stop_signal(const Signal& signal) {
    const bool first = !std::exchange(told_to_stop_, true);
    if (signal.number == SIGINT) ++interrupts_;
    if (exit_code_) {  // only output is left, for a reader that may never take it
        if (*exit_code_ == 0) exit_code_ = exit_code_for_signal(signal.number);
        leave();
    }
    if (interrupts_ > 1) return ranks_.hurry();
    if (attempt_) attempt_->halt();
    ranks_.forward(signal);
    if (!first) return;
    to_hub(StopRequest{exit_code_for_signal(signal.number), "got " + signal_name(signal.number),
                       signal.source == Signal::Source::slurm ? 0 : signal.number});
}

void Agent::on_rank_end(RankEnded ended) {
    hangs_.forget(ended.rank);
    if (ended.reason != Reason::none) {
        try {
            ended.last_words = output_.last_words(ended.rank);
        } catch (const std::exception& error) {
            fail(error);  // the rest of the ranks must still be reaped
        }
        // A rank notices a dying GPU before the next poll would, and must not be put back on it.
        if (!gpu_check_.active() && placer_->poll_now([this] { release_held(); })) {
            gpu_check_.start(std::chrono::seconds(2));
        }
    }
    to_hub(std::move(ended));
}

void Agent::on_gpu_change(const placement::HealthChange& change) {
    to_hub(GpuChanged{change.gpu, change.healthy, change.reason});
    if (change.healthy || !attempt_) return;
    const std::string what = fmt::format("lost GPU {} ({})", change.gpu, change.reason);
    const std::set<int> users = attempt_->users_of(change.gpu);
    for (const int rank : users) ranks_.condemn(rank, Reason::gpu, kExitError, what);
    for (ToHub& message : held_) {
        auto* const ended = std::get_if<RankEnded>(&message);
        if (ended == nullptr || ended->reason == Reason::none || !users.contains(ended->rank)) continue;
        ended->reason = Reason::gpu;
        ended->code = kExitError;
        ended->what = what;
    }
}

void Agent::release_held() {
    gpu_check_.stop();
    for (ToHub& message : std::exchange(held_, {})) to_hub(std::move(message));
}

void Agent::on_hub_lost(const std::string& why, bool cut_off) {
    const bool job_goes_on =
        cut_off && attempt_ && (attempt_->launch().recovers || attempt_->launch().restarts);
    const std::string text =
        fmt::format("on {}: {}{}", host_name(), why, attempt_ ? "; stopped the ranks here" : "");
    // Given the time to save, they would overwrite what their successors have saved.
    const StopRanks how =
        job_goes_on ? StopRanks{SIGKILL} : StopRanks{SIGTERM, setup_.options.failure.save_signal};
    stop_ranks(how, [this, text] {
        // Under any other policy, this may be the side that is cut off from a job that goes on.
        if (setup_.options.failure.action != OnFailure::abort ||
            !write_status_file(setup_.inherited,
                               {.code = kExitError, .lost_a_launcher = true, .verdict = text}))
            output_.say(text);
        exit_code_ = kExitError;
        flush_and_leave();
    });
    if (job_goes_on) ranks_.hurry();  // they must be dead before the others are told so
}

void Agent::stop_ranks(const StopRanks& how, Callback then) {
    if (attempt_) attempt_->halt();
    ranks_.stop(how, [this, then = std::move(then)](const std::vector<Process>& stuck) {
        if (!stuck.empty()) output_.say(unkillable_text(stuck));
        if (pmix_) pmix_->stop_serving();
        // A restart comes after this on the loop; the last attempt is not worth taking apart.
        if (attempt_ && attempt_->launch().restarts) attempt_.reset();
        try {
            output_.expect_no_more();
        } catch (const std::exception& error) {
            fail(error);
        }
        then();
    });
    if (interrupts_ > 1) ranks_.hurry();
}

// After a clean job the reader may take its time, as with any command. After any other it gets the grace.
void Agent::flush_and_leave() {
    const Duration patience =
        interrupts_ > 1 ? Duration(200) : std::max(setup_.options.grace, Duration(1000));
    const bool limited = *exit_code_ != 0 || told_to_stop_ || setup_.options.timeout.count() > 0;
    setup_.folders.remove();
    output_.finish(limited ? std::optional(patience) : std::nullopt, [this](bool complete) {
        if (!complete) {
            if (*exit_code_ == 0) exit_code_ = kExitError;
            output_.say("dropped output that its reader did not take");
            last_call_.start(std::chrono::milliseconds(100));  // for that message, if stderr still flows
        } else if (hub_) {
            hub_->when_alone([this] { leave(); });
        } else {
            leave();
        }
    });
}

void Agent::leave() {
    input_.let_discarding_end();
    if (hub_) {
        const JobStatus status = hub_->record_end(*exit_code_);
        if (!write_status_file(setup_.inherited, status)) say(status.verdict);
        front_.finish(status.code);
    }
    // srun prints a line for each task that fails. Node 0's code is enough for Slurm's records.
    front_.finish(setup_.context.relayed && exit_code_ == jobs_code_ ? 0 : *exit_code_);
}

// The front was killed, or gave up. Nobody waits for an exit code any more.
void Agent::abandon() {
    kill_descendants(std::chrono::seconds(30));
    setup_.folders.remove();
    exit_code_ = exit_code_for_signal(SIGKILL);
    leave();
}

}  // namespace

void run_agent(Setup& setup, Lifeline& front) {
    Agent agent(setup, front);
    agent.run();
}

}  // namespace rankrun::launcher
