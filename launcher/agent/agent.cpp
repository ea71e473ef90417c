#include "agent/agent.hpp"

#include <fmt/core.h>
#include <poll.h>

#include "agent/attempt.hpp"
#include "agent/ending.hpp"
#include "agent/looks.hpp"
#include "agent/report_file.hpp"
#include "io/limits.hpp"
#include "ranks/gpu_watch.hpp"
#include "ranks/node_check.hpp"
#include "ranks/process_tree.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// The relay reads this launcher's output. Once it is dead, writing fails before the front has died with it.
// That is a lost node, and no error of the job's.
bool has_lost_its_relay(const Role& role) {
    std::array<pollfd, 2> outputs{{{STDOUT_FILENO, 0, 0}, {STDERR_FILENO, 0, 0}}};
    return role.mode == Mode::remote && ::poll(outputs.data(), outputs.size(), 0) > 0;
}

class Agent {
public:
    Agent(Setup& setup, Lifeline& front);
    [[noreturn]] void run();

private:
    void prepare();
    void connect();
    void fail(const std::exception& error);

    void obey(const Launch& launch);
    void obey(const StopRanks& how);
    void obey(const Finish& finish);
    void obey(const CheckNode& check);
    void obey(const KillRank& kill) {
        parts_.ranks.fail_rank({kill.job, kill.rank}, Reason::hang, kExitTimeout, kill.what);
    }
    void obey(const Look& look) { looks_.obey(look); }
    void obey(const Seen& seen) { looks_.obey(seen); }
    // There may be no attempt: it could not begin, or its ranks have been stopped.
    void obey(const auto& for_attempt) { attempt_ ? attempt_->obey(for_attempt) : void(); }

    void on_signal(const Signal& signal);
    void on_stop_signal(const Signal& signal);
    void on_rank_end(RankEnded ended);
    void on_hang(ProcId id);

    void hold_ranks(bool held);
    void on_detached(bool kills);
    void on_gave_up(const GaveUp& gave_up);
    void stop_ranks(const StopRanks& how, Callback then);

    EventLoop loop_;
    AgentParts parts_;
    HubLink link_;
    GpuWatch gpus_;
    Ending ending_;
    SignalInbox signals_;
    Watch front_gone_;
    std::optional<Attempt> attempt_;
    Looks looks_{parts_, attempt_};
    std::optional<NodeCheck> check_;
    std::optional<StopRequest> failure_;
    bool lost_ranks_ = false;  // it has ended them, since it lost touch with the hub
    bool had_unfinalized_rank_ = false;
    Record::Values circumstances_;  // until the report has them
};

Agent::Agent(Setup& setup, Lifeline& front)
    : parts_{.setup = setup,
             .front = front,
             .loop = loop_,
             .to_hub = [this](Event event) { gpus_.pass(std::move(event)); },
             .open_files = raise_open_file_limit(),
             .input{loop_, setup.spec, setup.role},
             .output{loop_, setup.spec},
             .ranks{loop_,
                    setup.spec.grace,
                    {.on_death = [this](RankEnded& ended) { attempt_->job(ended.job).retire(ended); },
                     .on_end = [this](RankEnded ended) { on_rank_end(std::move(ended)); },
                     .on_stop = [this](ProcId id, bool stopped) { parts_.hangs.stopped(id, stopped); }}},
             .starter{loop_,
                      setup.spec,
                      parts_.ranks,
                      {.recipe_for = [this](ProcId id) { return attempt_->job(id.job).recipe_for(id.rank); },
                       .on_running = [this](ProcId id,
                                            pid_t pid) { attempt_->job(id.job).on_running(id.rank, pid); },
                       .on_notice = [this](Notice notice) { parts_.to_hub(std::move(notice)); }}},
             .hangs{loop_, setup.spec.hang_timeout, [this](ProcId id) { on_hang(id); }}},
      link_(loop_, setup, parts_.output,
            {.on_order =
                 [this](const Stamped<Order>& order) {
                     loop_.call([&] {
                         std::visit([this](const auto& content) { this->obey(content); }, order.message);
                     });
                 },
             .on_hold = [this](bool held) { hold_ranks(held); },
             .on_detached = [this](bool kills) { on_detached(kills); },
             .on_gave_up = [this](const GaveUp& gave_up) { on_gave_up(gave_up); },
             .make_offer = [this] { return parts_.placer->offer(); }}),
      gpus_(loop_, parts_.ranks,
            {.send = [this](Event event) { link_.send(std::move(event)); },
             .users_of = [this](int gpu) { return attempt_ ? attempt_->users_of(gpu) : std::set<ProcId>(); },
             .on_failure =
                 [this](RankEnded& failed) {
                     if (attempt_ && failed.job == 0) attempt_->job(0).reserve_gpu(failed);
                 }}),
      ending_(parts_, link_),
      signals_(loop_, [this](const Signal& signal) { on_signal(signal); }),
      front_gone_(loop_, front.fd(), Watch::For::reading, [this] { ending_.abandon(); }) {}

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
    if (link_.leads() && parts_.programs.size() == parts_.setup.users.size())
        link_.open_report(std::move(circumstances_));
    loop_.post([this, unprepared] {
        if (unprepared) std::rethrow_exception(unprepared);
        if (failure_) return;
        for (const std::string& warning : parts_.setup.role.warnings) parts_.to_hub(Notice{warning});
        link_.send_offer();
        gpus_.start(*parts_.placer, parts_.setup.spec);
    });
    front_gone_.start();
    loop_.run([this](const std::exception& error) { fail(error); });
    ending_.abandon();
}

void Agent::prepare() {
    Setup& setup = parts_.setup;
    prepare_environment_for_pmix_server();
    for (std::size_t app = 0; app < setup.users.size(); ++app)
        parts_.programs.push_back(find_program(setup.spec, setup.spec.apps[app], setup.users[app]));
    if (parts_.programs.size() == 1 && setup.spec.wrap.empty())
        parts_.setup.folders.offer_to_ucx(parts_.programs[0].path());
    parts_.pmix_store = choose_pmix_store(setup.spec, setup.role, setup.users.front());
    parts_.placer.emplace(setup.spec, setup.role, setup.inherited, setup.hooks.allowed_gpus);
    if (setup.role.launcher == 0 && !setup.spec.report.empty())
        circumstances_ = circumstances(setup.spec, setup.inherited, parts_.placer->driver_version());
    setup.folders.private_folder();
}

void Agent::connect() {
    if (parts_.setup.role.has_links()) {
        const auto invitation = parts_.front.receive();
        if (!invitation) ending_.abandon();
        parts_.setup.hub.invitation = wire::decode<Invitation>(*invitation);
    }
    link_.open();
}

// Only the first error is reported; the rest tend to follow from it.
void Agent::fail(const std::exception& error) {
    if (has_lost_its_relay(parts_.setup.role)) ending_.abandon();
    if (attempt_) attempt_->halt();
    if (failure_) return;
    const std::string place = parts_.setup.role.has_links() ? fmt::format("on {}: ", host_name()) : "";
    failure_ = StopRequest{exit_code_for(error), place + error.what(), SIGTERM};
    ending_.begun() ? ending_.own_up(*failure_) : parts_.to_hub(*failure_);
}

void Agent::obey(const Launch& launch) {
    if (launch.job > 0) return attempt_ ? attempt_->obey(launch) : void();
    if (ending_.told_to_stop() || failure_) return;
    const Seat seat = seat_of_launcher(launch.layout, parts_.setup.role.launcher);
    if (const std::string notice = parts_.input.assign(seat, launch.attempt); !notice.empty())
        parts_.to_hub(Notice{notice});
    looks_.begin(launch);
    attempt_.emplace(parts_, launch);
}

void Agent::obey(const StopRanks& how) {
    const Callback idle = [this] { parts_.to_hub(Idle{parts_.input.bytes_read()}); };
    stop_ranks(how, how.restarts ? [this, idle] { gpus_.await_free_memory(idle); } : idle);
}

void Agent::obey(const CheckNode& check) {
    const JobSpec& spec = parts_.setup.spec;
    if (spec.node_rules.check.empty())
        return parts_.to_hub(Checked{});  // a launcher that was started by hand
    os::Environment environment = parts_.setup.users.front();
    environment.set("RANKRUN_ATTEMPT", check.attempt);
    const auto answer = [this](std::string fault) { parts_.to_hub(Checked{std::move(fault)}); };
    check_.emplace(loop_, parts_.ranks, spec.node_rules.check, environment, spec.startup_timeout, answer);
}

void Agent::obey(const Finish& finish) {
    if (!had_unfinalized_rank_) forget_mpich_4(parts_.setup.folders.shared_memory_folder());
    ending_.begin(finish);
    if (failure_ && finish.code == 0) ending_.own_up(*failure_);
}

void Agent::on_signal(const Signal& signal) {
    if (signal.number == SIGCHLD) return parts_.ranks.reap(signal.sender);
    // The front's death brings SIGCONT, and SIGHUP to a stopped agent. Neither is meant for the job.
    if (parts_.front.front_is_gone()) ending_.abandon();
    const bool stops = is_stop_signal(signal.number);
    if (link_.leads() && (stops || signal.number == SIGTSTP || signal.number == SIGCONT))
        link_.tell_hub(Hub::Suspended{signal.number == SIGTSTP});
    if (signal.number == SIGWINCH) parts_.output.copy_window_size();
    stops ? on_stop_signal(signal) : parts_.ranks.forward(signal);
    parts_.hangs.pause(parts_.ranks.paused());
}

void Agent::on_stop_signal(const Signal& signal) {
    const bool first = !ending_.told_to_stop();
    ending_.on_stop_signal(signal.number);
    if (ending_.hurried()) return parts_.ranks.hurry();
    if (attempt_) attempt_->halt();
    if (has_children()) parts_.setup.folders.note_shared_memory();
    parts_.ranks.forward(signal);
    if (!first) return;
    parts_.to_hub(StopRequest{
        exit_code_for_signal(signal.number), "got " + signal_name(signal.number),
        signal.source == Signal::Source::slurm || signal.source == Signal::Source::ssh ? 0 : signal.number});
}

void Agent::on_rank_end(RankEnded ended) {
    parts_.hangs.forget(ended.id());
    had_unfinalized_rank_ |= ended.unfinalized;
    // Whatever happens, the rest of the ranks must still be reaped.
    loop_.call([&] {
        const bool failed = ended.reason != Reason::none;
        std::string words = parts_.output.last_words(ended.id(), failed);
        if (const auto notice = notice_on_closed_pmi(words)) parts_.to_hub(*notice);
        if (failed) ended.last_words = std::move(words);
    });
    parts_.to_hub(std::move(ended));
}

void Agent::on_hang(ProcId id) {
    const std::string limit = duration_text(parts_.setup.spec.hang_timeout);
    obey(KillRank{id.rank, fmt::format("was silent for {} (--hang-timeout), and was killed", limit), id.job});
}

// The job may have gone on without these ranks, which would then overwrite what their successors save.
void Agent::hold_ranks(bool held) {
    parts_.ranks.hold(held);
    parts_.hangs.pause(parts_.ranks.paused());
}

void Agent::on_detached(bool kills) {
    lost_ranks_ = attempt_ && attempt_->has_ranks();
    if (!kills) hold_ranks(false);
    stop_ranks(kills ? StopRanks{SIGKILL} : StopRanks{SIGTERM, parts_.setup.spec.failure.save_signal},
               [this] {
                   hold_ranks(false);
                   attempt_.reset();
                   link_.ranks_are_gone();
               });
    if (kills) parts_.ranks.hurry();
}

void Agent::on_gave_up(const GaveUp& gave_up) {
    const std::string verdict =
        fmt::format("on {}: {}{}", host_name(), gave_up.why, lost_ranks_ ? "; stopped the ranks here" : "");
    ending_.begin_alone(verdict, gave_up);
    if (failure_) ending_.own_up(*failure_);
}

void Agent::stop_ranks(const StopRanks& how, Callback then) {
    if (attempt_) attempt_->halt();
    check_.reset();
    gpus_.await_free_memory({});
    looks_.ranks_are_stopping();
    parts_.ranks.reap(0);  // those that have died by now did so by themselves
    if (has_children()) parts_.setup.folders.note_shared_memory();
    parts_.ranks.stop(how, [this, then = std::move(then)](const std::vector<Process>& stuck) {
        if (!stuck.empty()) parts_.output.say(unkillable_text(stuck));
        // A restart comes after this on the loop; the last attempt is not worth taking apart.
        if (attempt_ && attempt_->launch().restarts) attempt_.reset();
        loop_.call([this] { parts_.output.expect_no_more(); });
        looks_.ranks_are_gone();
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
