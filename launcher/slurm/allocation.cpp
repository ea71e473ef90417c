#include "slurm/allocation.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <array>
#include <thread>

#include "exit_codes.hpp"
#include "os/random.hpp"
#include "output/messages.hpp"
#include "slurm/srun_command.hpp"
#include "slurm/status_file.hpp"
#include "supervision/front.hpp"
#include "supervision/limits.hpp"
#include "supervision/process_tree.hpp"
#include "supervision/signals.hpp"
#include "supervision/spawn.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kSlurmPatience = std::chrono::seconds(10);

class Step {
public:
    Step(const Options& options, SrunCommand command, std::string name, std::string status_file,
         Lifeline& front)
        : options_(options),
          command_(std::move(command)),
          name_(std::move(name)),
          status_file_(std::move(status_file)),
          signals_(loop_, [this](const Signal& signal) { on_signal(signal); }),
          front_gone_(loop_, front.fd(), Watch::For::reading, [this] { abandon(); }),
          deadline_(loop_, [this] { force_end(); }),
          status_poll_(loop_, [this] { poll_status(); }) {}

    int run(int input) {
        create_status_file(status_file_);
        command_.environment.set(kStatusVariable, status_file_);
        srun_ = Spawn({command_.words, command_.environment}, command_.environment,
                      {.standard = {input, STDOUT_FILENO, STDERR_FILENO}, .parent_death_signal = SIGTERM})
                    .finish();
        front_gone_.start();
        poll_status();
        loop_.run([](const std::exception& error) { say(error.what()); });
        kill_descendants(kSlurmPatience);

        const auto reported = read_status_file(status_file_);
        ::unlink(status_file_.c_str());
        if (stop_signal_ != 0 && (!reported || reported->code == 0))
            return exit_code_for_signal(stop_signal_);
        // A launcher other than node 0's may still have failed to write its output.
        return reported && (reported->code != 0 || reported->lost_a_launcher) ? reported->code : srun_code_;
    }

private:
    void on_signal(const Signal& signal) {
        if (signal.number == SIGCHLD) return reap();
        if (signal.number == SIGWINCH) return;
        if (is_stop_signal(signal.number)) return stop(signal);
        // Slurm has signalled srun too, which passes USR1 and USR2 on.
        if (signal.delivered) return;
        if (signal.number == SIGUSR1 || signal.number == SIGUSR2) {
            ::kill(srun_, signal.number);
        } else if (std::exchange(suspended_, signal.number == SIGTSTP) != suspended_) {
            signal_launchers(signal.number);
        }
    }

    void stop(const Signal& signal) {
        if (stop_signal_ == 0) {
            stop_signal_ = signal.number;
            deadline_.start(options_.grace + kSlurmPatience);
        }
        // When Slurm ends a job, it sends every step its own SIGTERM.
        if (signal.source == Signal::Source::slurm && signal.number == SIGTERM && job_is_ending()) return;
        if (!signal_launchers(signal.number)) force_end();  // the step has not begun
    }

    void abandon() {
        front_gone_.stop();
        stop({.number = SIGTERM});
    }

    void poll_status() {
        const auto status = read_status_file(status_file_);
        if (!status || !status->lost_a_launcher) return status_poll_.start(std::chrono::seconds(2));
        deadline_.start(options_.grace + std::chrono::seconds(1));
    }

    void force_end() {
        ::kill(srun_, std::exchange(forced_, true) ? SIGKILL : SIGTERM);
        deadline_.start(kSlurmPatience);
    }

    void reap() {
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            if (pid != srun_) continue;
            srun_code_ = exit_code_of(status);
            loop_.stop();
        }
    }

    std::string ask_slurm(std::vector<std::string> words) const {
        os::Environment environment = command_.environment;
        for (const auto& [name, value] : command_.environment.entries()) {
            if (name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_")) environment.erase(name);
        }
        const CommandResult result = run_command(words, environment, kSlurmPatience);
        return result.code == 0 ? result.output : "failed";
    }

    std::string job_option() const { return "--jobs=" + command_.environment.text("SLURM_JOB_ID"); }

    bool job_is_ending() const {
        return !ask_slurm({"squeue", "--noheader", job_option(), "--format=%T"}).starts_with("RUNNING");
    }

    bool signal_launchers(int signal) {
        if (id_.empty()) {
            const std::string steps =
                '\n' + ask_slurm({"squeue", "--noheader", "--steps", job_option(), "--format=%i %j"});
            const auto end = steps.find(' ' + name_ + '\n');
            if (end == std::string::npos) return false;
            const auto start = steps.rfind('\n', end) + 1;
            id_ = steps.substr(start, end - start);
        }
        return ask_slurm({"scancel", fmt::format("--signal={}", signal), id_}) != "failed";
    }

    const Options& options_;
    SrunCommand command_;
    std::string name_, status_file_, id_;
    EventLoop loop_;
    SignalInbox signals_;
    Watch front_gone_;
    Timer deadline_, status_poll_;
    pid_t srun_ = 0;
    int srun_code_ = kExitError, stop_signal_ = 0;
    bool suspended_ = false, forced_ = false;
};

// srun is not in the terminal's foreground group, so the front reads for it.
void relay_terminal(os::UniqueFd pipe) {
    sigset_t background;
    sigemptyset(&background);
    sigaddset(&background, SIGTTIN);
    ::pthread_sigmask(SIG_BLOCK, &background,
                      nullptr);  // so that a job in the background is not stopped for it
    for (std::array<char, 4096> buffer{};;) {
        const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        if (count < 0 && ::tcgetpgrp(STDIN_FILENO) > 0) {
            std::this_thread::sleep_for(std::chrono::milliseconds(200));
        } else if (count <= 0 ||
                   write_fully(pipe.get(), {buffer.data(), static_cast<std::size_t>(count)}) != 0) {
            return;
        }
    }
}

}  // namespace

int run_in_allocation(const Options& options, const Context& context, const os::Environment& inherited) {
    const std::string name = "rankrun-" + os::random_hex(12);
    const std::string status_file = fmt::format("{}/.{}.status", inherited.get("HOME").value_or("."), name);
    SrunCommand command = srun_command(options, context, inherited, name);
    for (const std::string& warning : context.warnings) say(warning);
    if (options.verbose) say("starting " + quoted(command.words));

    std::array<int, 2> ends{-1, -1};
    if (::tcgetpgrp(STDIN_FILENO) > 0 && ::pipe2(ends.data(), O_CLOEXEC) != 0)
        throw resource_error("cannot make a pipe");
    os::UniqueFd reader(ends[0]);
    os::UniqueFd writer(ends[1]);
    return run_front({.child =
                          [&](Lifeline& front) {
                              writer.reset();
                              Step step(options, std::move(command), name, status_file, front);
                              front.finish(step.run(reader ? reader.get() : STDIN_FILENO));
                          },
                      .meanwhile =
                          [&](const auto&) {
                              reader.reset();
                              if (writer) std::thread(relay_terminal, std::move(writer)).detach();
                          },
                      .clean_up = [&] { ::unlink(status_file.c_str()); },
                      .term_first = kSlurmPatience});
}

}  // namespace rankrun::launcher
