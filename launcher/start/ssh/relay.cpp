// The relay: the process that ssh runs on each host. It starts that host's launcher, and carries the
// launcher's streams, signals and messages over the ssh session; see messages.hpp.
//
// If the starter is gone or silent, the relay kills the launcher's front. The agent then kills the ranks and
// cleans up, as it does in a job on one host.
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <map>

#include "io/connection.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "io/writer.hpp"
#include "link/messages.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "ranks/tasks/messages.hpp"
#include "start/job_transfer.hpp"
#include "start/ssh/messages.hpp"
#include "start/ssh/packets.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher::ssh {
namespace {

// Returns whether the starter's value of a variable replaces the one that this host's login has set. The
// search paths always do, so that the program is the one that the user means.
bool overrides_login(const Task& task, const std::string& name) {
    const auto names_it = [&name](const App& app) {
        return std::ranges::count(app.settings, name, &Setting::name) > 0;
    };
    return !task.spec.start.keeps_login_variables || std::ranges::any_of(task.spec.apps, names_it) ||
           os::matches(name, {"PATH", "LD_LIBRARY_PATH", "PWD", "OMPI_*", "PMIX_*", "PRTE_*", "RANKRUN_*"});
}

// Returns this host's login environment, with the starter's variables added. Variables that describe the
// login itself keep this host's values.
os::Environment environment_for(const Task& task) {
    const os::Environment login = os::Environment::current(), starter = environment_of(task.environment);
    const bool is_same_user =
        task.user == ::geteuid() && starter.get("USER").value_or(login.text("USER")) == login.text("USER");
    os::Environment environment = login;
    for (const auto& [name, value] : starter.entries()) {
        const bool of_login =
            os::matches(name, {"SSH_*", "HOSTNAME", "HOST", "USER", "LOGNAME", "DISPLAY", "KRB5CCNAME",
                               "XDG_RUNTIME_DIR", "XDG_SESSION_*", "DBUS_SESSION_BUS_ADDRESS"}) ||
            (name == "HOME" && !is_same_user);
        if (!of_login && (!login.has(name) || overrides_login(task, name))) environment.set(name, value);
    }
    environment.erase_matching({"SLURM_*", "SLURMD_*"});
    return environment;
}

// This host need not have the starter's folder if every app names its own.
void enter_folder(const Task& task) {
    if (::chdir(task.folder.c_str()) == 0) return;
    const int code = errno;
    const auto has_own = [](const App& app) { return app.folder.starts_with('/'); };
    if (!std::ranges::all_of(task.spec.apps, has_own))
        throw os::SystemError("cannot enter the working folder " + task.folder, code);
}

class Relay {
public:
    [[noreturn]] void run() {
        write_fully(STDOUT_FILENO, std::string(kMark) + wire::frame(kLinkVersion));
        from_starter_.start();
        beat_timer_.start(beat_);
        loop_.run([this](const std::exception& error) {
            send(Data{STDERR_FILENO, as_message(error.what())});
            if (launcher_ == 0) return finish(kExitError);
            abandon();
        });
        ::_exit(kExitError);
    }

private:
    struct Output {
        os::UniqueFd pipe;
        std::optional<Watch> readable;
    };

    void send(const Up& message) { out_.write(wire::frame(wire::encode(message))); }

    void read_starter() {
        const ssize_t count = ::read(STDIN_FILENO, buffer_.data(), buffer_.size());
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) return abandon();
        silent_beats_ = 0;
        frames_.feed({buffer_.data(), static_cast<std::size_t>(count)});
        while (const auto frame = frames_.next())
            std::visit([this](const auto& message) { this->take(message); }, wire::decode<Down>(*frame));
    }

    void take(const Task& task) {
        const os::Environment environment = environment_for(task);
        beat_ = task.spec.silence_limit() / kBeatsPerTimeout;
        most_silent_beats_ = beats_of_silence(task.spec);
        beat_timer_.start(beat_);
        enter_folder(task);
        ::umask(task.umask);

        auto [own_socket, its_socket] = make_socket_pair(SOCK_STREAM, /*watched=*/true);
        to_launcher_.emplace(
            loop_, std::move(own_socket), kFrameLimit,
            [this](std::string_view frame) { out_.write(wire::frame(frame)); }, [](const std::string&) {});
        std::array<os::UniqueFd, 3> its;
        std::tie(its[0], input_pipe_) = make_pipe();
        input_.emplace(
            loop_, input_pipe_.get(), [this] { settle_input(); }, [](int) {});
        for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
            Output& output = outputs_[stream];
            std::tie(output.pipe, its.at(static_cast<std::size_t>(stream))) = make_watched_pipe();
            output.readable.emplace(loop_, output.pipe.get(), Watch::For::reading,
                                    [this, stream] { pass_on(stream); });
            output.readable->start();
        }
        launcher_ = Spawn({launcher_command(kLauncherFlag), environment}, environment,
                          {.standard = {its[0].get(), its[1].get(), its[2].get()}, .extra = its_socket.get()})
                        .finish();
        to_launcher_->send_frame(wire::encode(Down(task)));
    }
    void take(const Go& go) { to_launcher_.value().send_frame(wire::encode(Down(go))); }
    void take(const Data& input) {
        input_ended_ = input.bytes.empty();
        input_held_ += std::ssize(input.bytes);
        input_.value().write(input.bytes);
        settle_input();
    }
    void take(const Credit& credit) {
        credit_ += credit.bytes;
        for (auto& [stream, output] : outputs_) {
            if (output.pipe) output.readable->start();
        }
    }
    void take(const Raise& raise) const {
        if (launcher_ > 0) relay_signal(launcher_, {raise.signal, Signal::Source::ssh});
    }
    void take(const Beat& /*beat*/) {}

    void settle_input() {
        if (!input_->finished()) return;
        if (input_held_ > 0) send(Credit{std::exchange(input_held_, 0)});
        if (input_ended_) input_pipe_.reset();
    }

    // Forwards one read of the launcher's output to the starter. Returns whether there may be more to read.
    bool pass_on(int stream) {
        Output& output = outputs_[stream];
        const ssize_t count = ::read(output.pipe.get(), buffer_.data(), buffer_.size());
        if (count > 0) {
            send(Data{stream, {buffer_.data(), static_cast<std::size_t>(count)}});
            credit_ -= count;
        }
        if (count == 0 || credit_ <= 0) output.readable->stop();
        if (count == 0) output.pipe.reset();
        return count > 0;
    }

    void on_signal(const Signal& signal) {
        if (is_stop_signal(signal.number) && launcher_ == 0) abandon();
        if (signal.number != SIGCHLD && launcher_ > 0) relay_signal(launcher_, signal);
        if (signal.number != SIGCHLD) return;
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            if (pid == launcher_) code_ = exit_code_of(status);
        }
        if (code_) launcher_ = -1;
        if (code_ && !has_children()) finish(*code_);
    }

    void beat() {
        beat_timer_.start(beat_);
        if (++silent_beats_ > most_silent_beats_) return abandon();
        send(Beat{});
    }

    void abandon() {
        abandoned_ = true;
        from_starter_.stop();
        if (launcher_ > 0) ::kill(launcher_, SIGKILL);
        if (!has_children()) ::_exit(kExitError);
    }

    void finish(int code) {
        if (abandoned_) ::_exit(code);
        if (finished_) return;
        for (auto& [stream, output] : outputs_) {
            while (output.pipe && pass_on(stream)) {
            }
        }
        if (to_launcher_) to_launcher_->catch_up();
        send(Ended{code});
        finished_ = true;
        leave_if_written();
    }

    void leave_if_written() {
        if (finished_ && out_.finished()) ::_exit(0);
    }

    EventLoop loop_;
    SignalInbox signals_{loop_, [this](const Signal& signal) { on_signal(signal); }};
    Watch from_starter_{loop_, STDIN_FILENO, Watch::For::reading, [this] { read_starter(); }};
    PacketWriter out_{loop_, STDOUT_FILENO, [this] { leave_if_written(); }, [this] { abandon(); }};
    Timer beat_timer_{loop_, [this] { beat(); }};
    wire::FrameReader frames_{kFrameLimit};
    std::vector<char> buffer_ = std::vector<char>(std::size_t{128} * 1024);
    Clock::duration beat_ = std::chrono::seconds(1);
    int silent_beats_ = 0, most_silent_beats_ = 120;  // the limit applies until the Task sets the job's own

    pid_t launcher_ = 0;  // 0 before the launcher starts, and negative once it has ended
    std::optional<int> code_;
    std::optional<Channel> to_launcher_;
    std::map<int, Output> outputs_;
    std::int64_t credit_ = kWindow, input_held_ = 0;
    os::UniqueFd input_pipe_;
    std::optional<Writer> input_;
    bool input_ended_ = false, abandoned_ = false, finished_ = false;
};

}  // namespace

void run_relay() {
    // The login shell has become this process, so its background jobs are children that the relay would wait
    // for.
    if (const pid_t relay = has_children() ? ::fork() : 0; relay > 0) {
        int status = 0;
        ::waitpid(relay, &status, 0);
        ::_exit(exit_code_of(status));
    }
    take_over_signals();
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    Relay().run();
}

}  // namespace rankrun::launcher::ssh
