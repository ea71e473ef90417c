#include "start/slurm/allocation.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <filesystem>

#include "io/console.hpp"
#include "job/exit_codes.hpp"
#include "os/random.hpp"
#include "os/text.hpp"
#include "ranks/front.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "ranks/variables.hpp"
#include "start/lent_input.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/srun_command.hpp"
#include "start/slurm/status_file.hpp"
#include "start/slurm/step_output.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kSlurmPatience = std::chrono::seconds(10);

class Step {
public:
    Step(const JobSpec& spec, const SlurmJob& job, SrunCommand command, std::string status_file,
         Lifeline& front)
        : spec_(spec),
          job_(job),
          command_(std::move(command)),
          status_file_(std::move(status_file)),
          signals_(loop_, [this](const Signal& signal) { on_signal(signal); }),
          front_gone_(loop_, front.fd(), Watch::For::reading, [this] { abandon(); }),
          deadline_(loop_, [this] { force_end(); }),
          status_poll_(loop_, [this] { poll_status(); }) {}

    /// If `shared`, others may read `source` after this job.
    int run(int source, bool shared) {
        std::optional<LentInput> input;
        if (shared) input.emplace(loop_, source);
        if (!status_file_.empty()) command_.environment.set(kStatusVariable, status_file_);
        start_srun(input ? input->fd() : source);
        front_gone_.start();
        poll_status();
        loop_.run([this](const std::exception& error) { on_error(error); });
        kill_descendants(kSlurmPatience);
        deadline_.stop();
        status_poll_.stop();
        if (output_) output_->drain();

        const auto reported = read_status_file(status_file_);
        ::unlink(status_file_.c_str());
        const int code = exit_code(reported);
        if (input && !input->settle(reported ? reported->input_bytes : -1) && code == 0 && !spec_.quiet)
            tell(
                "srun took input that the ranks may not have read; in a loop that reads stdin, give --stdin "
                "none");
        if (reported && !lost_output_) tell(reported->verdict);
        if (output_) await_reader();
        return code == 0 && lost_output_ ? kExitError : code;
    }

private:
    void start_srun(int input) {
        if (command_.is_framed) output_.emplace(loop_);
        const auto [out, err] = output_ ? output_->open() : std::array<os::UniqueFd, 2>();
        srun_ = Spawn({command_.words, command_.environment}, command_.environment,
                      {.standard = {input, out ? out.get() : STDOUT_FILENO, err ? err.get() : STDERR_FILENO},
                       .parent_death_signal = SIGTERM})
                    .finish();
    }

    void tell(const std::string& text) {
        if (output_) return output_->forwarder().say(text);
        say(text);
    }

    // Only the output can fail here, and that ends the job, as it does on one host.
    void on_error(const std::exception& error) {
        tell(error.what());
        if (!output_ || std::exchange(lost_output_, true)) return;
        if (srun_ != 0) stop({.number = SIGTERM});
    }

    Duration patience() const { return std::max(spec_.grace, Duration(1000)); }

    // As srun would, it waits as long as the reader takes, unless it is told to stop or has a --timeout.
    void await_reader() {
        Forwarder& forwarder = output_->forwarder();
        bool complete = false;
        if (!output_->has_dropped_output()) {
            const bool limited = stop_signal_ != 0 || spec_.timeout.count() > 0;
            loop_.post([&] {
                forwarder.finish(limited ? std::optional(patience()) : std::nullopt, [&](bool all_written) {
                    complete = all_written;
                    loop_.stop();
                });
            });
            loop_.run([this](const std::exception& error) { on_error(error); });
        }
        if (complete) return;
        lost_output_ = true;
        forwarder.say(kDroppedOutput);
        forwarder.flush_briefly();
    }

    int exit_code(const std::optional<JobStatus>& reported) const {
        if (lost_output_) return kExitError;
        if (reported && reported->code != 0) return reported->code;
        if (stop_signal_ != 0) return exit_code_for_signal(stop_signal_);
        // A launcher other than node 0's may still have failed to write its output.
        const bool recovered =
            reported && (reported->lost_a_launcher || (reported->out_of_memory && srun_code_ != kExitError));
        return recovered ? 0 : srun_code_;
    }

    void on_signal(const Signal& signal) {
        if (signal.number == SIGCHLD) return reap();
        if (signal.number == SIGWINCH || (srun_ == 0 && !is_stop_signal(signal.number))) return;
        if (is_stop_signal(signal.number)) return stop(signal);
        // Slurm has signalled srun too, which passes USR1 and USR2 on.
        if (signal.delivered) return;
        if (signal.number == SIGUSR1 || signal.number == SIGUSR2) {
            ::kill(srun_, signal.number);
        } else if (signal.number == SIGTSTP) {
            suspend();
        } else {
            resume();
        }
    }

    // If the step has not begun, there is no launcher to tell, so srun is kept from beginning it.
    void suspend() {
        if (suspended_) return;
        suspended_ = true;
        srun_stopped_ = !signal_launchers(SIGTSTP);
        if (!srun_stopped_) return;
        ::kill(srun_, SIGSTOP);
        signal_launchers(SIGTSTP);  // it may have begun meanwhile
    }

    void resume() {
        if (!suspended_) return;
        suspended_ = false;
        signal_launchers(SIGCONT);
        continue_srun();
    }

    void continue_srun() {
        if (srun_stopped_) ::kill(srun_, SIGCONT);
        srun_stopped_ = false;
    }

    void stop(const Signal& signal) {
        if (srun_ == 0) return loop_.stop();  // it was waiting for its reader
        if (output_) output_->limit_patience(patience());
        continue_srun();
        if (stop_signal_ == 0) {
            stop_signal_ = signal.number;
            deadline_.start(spec_.grace + kSlurmPatience);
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
        if (status && output_ && spec_.timeout.count() > 0) output_->limit_patience(patience());
        if (!status || !status->lost_a_launcher) return status_poll_.start(std::chrono::seconds(2));
        deadline_.start(spec_.grace + std::chrono::seconds(1));
    }

    void force_end() {
        if (srun_ == 0) return;
        ::kill(srun_, std::exchange(forced_, true) ? SIGKILL : SIGTERM);
        deadline_.start(kSlurmPatience);
    }

    void reap() {
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            if (pid != srun_) continue;
            srun_ = 0;
            srun_code_ = exit_code_of(status);
            loop_.stop();
        }
    }

    std::string show_queue(std::vector<std::string> words) const {
        std::vector<std::string> ids;
        for (const JobPart& part : job_.parts) ids.push_back(part.id);
        words.insert(words.begin(), {"squeue", "--noheader", "--jobs=" + os::join(ids, ",")});
        return ask_slurm(words, command_.environment).value_or("");
    }

    bool job_is_ending() const { return !show_queue({"--format=%T"}).starts_with("RUNNING"); }

    bool signal_launchers(int signal) {
        for (const std::string& line :
             os::split(ids_.empty() ? show_queue({"--steps", "--format=%i %j"}) : "", '\n')) {
            const std::string id = line.substr(0, line.find(' '));
            if (line == id + ' ' + command_.step) ids_.push_back(id);
        }
        std::vector<std::string> words{"scancel", fmt::format("--signal={}", signal)};
        words.insert(words.end(), ids_.begin(), ids_.end());
        return !ids_.empty() && ask_slurm(words, command_.environment);
    }

    const JobSpec& spec_;
    const SlurmJob& job_;
    SrunCommand command_;
    std::string status_file_;
    std::vector<std::string> ids_;  // one for each part of the step
    EventLoop loop_;
    SignalInbox signals_;
    Watch front_gone_;
    Timer deadline_, status_poll_;
    std::optional<StepOutput> output_;
    pid_t srun_ = 0;  // 0 again once it has ended
    int srun_code_ = kExitError, stop_signal_ = 0;
    bool suspended_ = false, srun_stopped_ = false, forced_ = false, lost_output_ = false;
};

// Makes the file where the nodes are likeliest to see it, and returns its path; "" if there is no such place.
std::string place_status_file(const std::string& name, const JobSpec& spec, const SrunCommand& command) {
    for (const std::string& folder : {spec.coord_dir, command.environment.text("HOME"), std::string(".")}) {
        if (folder.empty()) continue;
        std::error_code ignored;  // a working folder that was deleted
        const std::string path = std::filesystem::absolute(folder, ignored) / fmt::format(".{}.status", name);
        if (create_status_file(path) == 0) return path;
    }
    return "";
}

}  // namespace

int run_in_allocation(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    const std::string name = "rankrun-" + os::random_hex(12);
    SrunCommand command = srun_command(spec, context, inherited, name);
    say_notices(spec, context.warnings);
    if (spec.verbose) say("starting " + quoted(command.words));

    const std::string status_file = place_status_file(name, spec, command);
    return run_lending_input(
        spec, {.clean_up = [&] { ::unlink(status_file.c_str()); }, .term_first = kSlurmPatience},
        [&](Lifeline& front, int source, bool shared) {
            Step step(spec, context.allocation, std::move(command), status_file, front);
            front.finish(step.run(source, shared));
        });
}

}  // namespace rankrun::launcher
