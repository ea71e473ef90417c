#include "agent/notifier.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <deque>
#include <list>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "ranks/environment.hpp"
#include "ranks/output/recent.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr Duration kCommandLimit = std::chrono::seconds(10);
// How long a command waits for the one before it. This is divided among all that wait.
constexpr Duration kHeadStart = std::chrono::seconds(2);
constexpr Duration kLongestFinish = std::chrono::seconds(30);
constexpr std::size_t kMostRunning = 32, kMostWaiting = 256;
// Slurm signals every process of a job that it warns or ends, and that is just when a command has to run.
constexpr std::array kJobSignals{SIGTERM, SIGINT, SIGUSR1, SIGUSR2};

struct Notification {
    std::vector<std::string> command;
    std::string event, line;
    void fields(auto& io) { io(command, event, line); }
};

// Returns nothing if no message waits, and "" if the other end sends no more.
std::optional<std::string> next_message(int socket) {
    return receive_message(socket, std::size_t{256} * 1024, MSG_DONTWAIT);
}

// The helper process. Its stdin is a socket to the launcher, which shuts it down once the job has ended. If
// the launcher closes the socket instead, the commands are killed.
class CommandRunner {
public:
    void run() {
        from_launcher_.start();
        loop_.run([](const std::exception& error) { post_message(STDIN_FILENO, error.what()); });
        kill_descendants(std::chrono::seconds(1));
    }

private:
    struct Run {
        std::string event, tail;
        pid_t pid = 0;
        os::UniqueFd output;
        std::optional<Watch> readable;
        std::optional<Timer> deadline;
        bool was_killed = false;
    };

    static void complain(const std::string& event, const std::string& what) {
        post_message(STDIN_FILENO, fmt::format("the --notify command for {} {}", event, what));
    }

    void read_launcher() {
        const std::optional<std::string> message = next_message(STDIN_FILENO);
        if (!message) return;
        if (message->empty()) {
            from_launcher_.stop();
            hang_up_poll_.start({});
        } else {
            waiting_.push_back(wire::decode<Notification>(*message));
        }
        if (waiting_.size() > kMostWaiting) {
            complain(waiting_.front().event, fmt::format("did not run, since {} others wait", kMostWaiting));
            waiting_.pop_front();
        }
        advance();
    }

    void look_for_hang_up() {
        pollfd state{STDIN_FILENO, 0, 0};
        if (::poll(&state, 1, 0) > 0) loop_.stop();
        hang_up_poll_.start(std::chrono::milliseconds(50));
    }

    void advance() {
        while (!waiting_.empty() && running_.size() < kMostRunning) {
            const Time due = last_start_ + kHeadStart / std::ssize(waiting_);
            if (!running_.empty() && Clock::now() < due) return next_.start(due - Clock::now());
            start(waiting_.front());
            waiting_.pop_front();
        }
        if (running_.empty() && !from_launcher_.active()) loop_.stop();
    }

    void start(const Notification& notification) {
        Run& run = running_.emplace_back();
        run.event = notification.event;
        try {
            const os::UniqueFd input(::memfd_create("rankrun-event", MFD_CLOEXEC));
            if (const int code = input ? write_fully(input.get(), notification.line) : errno; code != 0)
                throw resource_error("cannot store the event", code);
            ::lseek(input.get(), 0, SEEK_SET);
            os::UniqueFd written;
            std::tie(run.output, written) = make_watched_pipe();
            run.pid = Spawn({notification.command, environment_}, environment_,
                            {.standard = {input.get(), written.get(), written.get()}, .ignored = kJobSignals})
                          .finish();
        } catch (const Error& error) {
            running_.pop_back();
            return complain(notification.event, fmt::format("failed: {}", error.what()));
        }
        last_start_ = Clock::now();
        run.readable.emplace(loop_, run.output.get(), Watch::For::reading, [&run] { read_output(run); })
            .start();
        run.deadline
            .emplace(loop_,
                     [&run] {
                         run.was_killed = true;
                         ::kill(-run.pid, SIGKILL);
                         ::kill(run.pid, SIGKILL);
                     })
            .start(kCommandLimit);
    }

    static void read_output(Run& run) {
        if (!read_into_tail(run.output.get(), run.tail)) run.readable->stop();
    }

    void reap() {
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            const auto run = std::ranges::find(running_, pid, &Run::pid);
            if (run == running_.end()) continue;
            read_output(*run);
            const std::vector<std::string> lines = last_lines(run->tail);
            const std::string fault = run->was_killed
                                          ? "was killed after " + duration_text(kCommandLimit)
                                          : fmt::format("exited with code {}", exit_code_of(status));
            if (status != 0) complain(run->event, fault + (lines.empty() ? "" : ": " + lines.back()));
            running_.erase(run);
        }
        advance();
    }

    EventLoop loop_;
    SignalInbox signals_{loop_, [this](const Signal&) { reap(); }};
    Watch from_launcher_{loop_, STDIN_FILENO, Watch::For::reading, [this] { read_launcher(); }};
    Timer next_{loop_, [this] { advance(); }}, hang_up_poll_{loop_, [this] { look_for_hang_up(); }};
    const os::Environment environment_ = os::Environment::current();
    std::deque<Notification> waiting_;
    std::list<Run> running_;
    Time last_start_;
};

std::string detail_of(const Record& record) {
    for (const auto& [key, value] : record.values) {
        if (key == std::string_view("detail")) return std::get<std::string>(value);
    }
    return "";
}

}  // namespace

int run_notifier() {
    ::prctl(PR_SET_NAME, "rankrun-notify");
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    take_over_signals();
    CommandRunner().run();
    return 0;
}

Notifier::Notifier(EventLoop& loop, Settings settings, Complain complain)
    : loop_(loop), settings_(std::move(settings)), complain_(std::move(complain)) {
    settings_.inherited = user_environment(settings_.inherited, App(), /*forks=*/true);
    settings_.inherited.set("RANKRUN_JOB_ID", settings_.job_id);
}

void Notifier::notify(const Record& record, const std::string& line) {
    const std::string event = record.event;
    // A failure that takes several ranks has a record for each, one after the other.
    const std::string failure = event == "rank_failed" ? detail_of(record) : "";
    const bool is_repeated = !failure.empty() && failure == last_failure_;
    last_failure_ = failure;
    if (is_repeated || !os::matches(event, {"rank_failed", "gpu_failed", "node_dropped", "job_restarted",
                                            "job_stopping", "*_ended"}))
        return;
    try {
        if (!helper_.socket) start_helper();
        if (!post_message(helper_.socket.get(), wire::encode(Notification{settings_.command, event, line})))
            throw resource_error("its helper process does not take the event");
    } catch (const Error& error) {
        complain_(fmt::format("the --notify command for {} did not run: {}", event, error.what()));
    }
}

void Notifier::start_helper() {
    helper_ = HelperProcess::start({.flag = kNotifierFlag,
                                    .is_watched = true,
                                    .group = settings_.is_for_agent ? ::getpgrp() : 0,
                                    .is_sibling = settings_.is_for_agent,
                                    .ignored = kJobSignals},
                                   settings_.inherited);
    readable_.emplace(loop_, helper_.socket.get(), Watch::For::reading, [this] { read_complaint(); }).start();
}

bool Notifier::read_complaint() {
    const std::optional<std::string> message = next_message(helper_.socket.get());
    if (!message) return true;
    if (!message->empty()) {
        complain_(*message);
        return true;
    }
    readable_->stop();
    helper_.socket.reset();
    return false;
}

void Notifier::finish() {
    if (!helper_.socket) return;
    ::shutdown(helper_.socket.get(), SHUT_WR);
    // The signal that ended the job may still be on its way through the front, so the first moment is safe.
    const Time began = Clock::now(), safe_until = began + std::chrono::seconds(1);
    while (read_complaint()) {
        if (Clock::now() > began + kLongestFinish ||
            (Clock::now() > safe_until && pending_stop_signal() != 0)) {
            complain_("stopped waiting for the --notify commands, and killed them");
            readable_->stop();
            helper_.socket.reset();
            break;
        }
        pollfd ready{helper_.socket.get(), POLLIN, 0};
        ::poll(&ready, 1, 100);
    }
    reap_within(helper_.pid, std::chrono::seconds(2));
}

}  // namespace rankrun::launcher
