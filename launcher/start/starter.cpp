#include "start/starter.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

void Starter::prepare(const HubOptions& job, const char* tool, const std::vector<std::string>& warnings) {
    if (const std::vector<int> named = descriptors_named_in(job.apps); !named.empty()) {
        say_notices(job.verbosity,
                    {fmt::format("the arguments name descriptor {}, which {} does not pass on; "
                                 "use a file that all nodes share",
                                 named[0], tool)});
    }
    hide_inherited_descriptors();
    take_over_signals();
    say_notices(job.verbosity, warnings);
}

int Starter::run(const ProgramOptions& program, const std::function<std::unique_ptr<Starter>()>& make,
                 const Callback& clean_up, const LastStatus& last_status) {
    return run_forwarding_stdin(
        program, {.clean_up = clean_up, .term_first = std::chrono::seconds(10)},
        [&](Lifeline& front, int source, bool shared) { make()->serve(front, source, shared, last_status); });
}

void Starter::serve(Lifeline& front, int source, bool shared, const LastStatus& last_status) {
    front_ = &front;
    last_status_ = &last_status;
    if (shared) input_.emplace(loop_, source);
    Watch front_gone(loop_, front.fd(), Watch::For::reading, [&] {
        front_gone.stop();
        if (is_ending()) leave(/*wrote_all=*/true);
        abandon();
    });
    front_gone.start();
    start_launchers(input_ ? input_->fd() : source);
    loop_.run([this](const std::exception& error) { on_error(error); });
}

void Starter::on_signal(const Signal& signal) {
    if (signal.number == SIGCHLD) {
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;)
            on_child_exit(pid, exit_code_of(status));
        return;
    }
    if (is_stop_signal(signal.number) && is_ending()) {
        if (code_ == 0) code_ = exit_code_for_signal(signal.number);
        leave(/*wrote_all=*/false);
    }
    if (is_stop_signal(signal.number) && stop_signal_ == 0) stop_signal_ = signal.number;
    if (signal.number != SIGWINCH && !is_ending()) signal_launchers(signal);
}

int Starter::conclude(const std::optional<JobStatus>& status, int worst) {
    if (status) last_status_->store(*status);
    // srun exits with an error if a rank ran out of memory, even if the job recovered, so its code is then
    // ignored. kExitError still counts, because that code comes from a launcher itself.
    const bool recovered =
        status && (status->lost_a_launcher || (status->out_of_memory && worst != kExitError));
    int code = recovered ? 0 : worst;
    if (stop_signal_ != 0) code = exit_code_for_signal(stop_signal_);
    if (status && status->code != 0) code = status->code;
    const bool lost_input = input_ && !input_->settle(status ? status->input_bytes : -1);
    if (lost_input && code == 0 && !job_.verbosity.quiet)
        output_.say(fmt::format(
            "{} took input that the ranks may not have read; in a loop that reads stdin, give --stdin none",
            tool_));
    return code;
}

void Starter::end(int code, const std::string& verdict, bool limited) {
    code_ = code;
    last_status_->store({.code = code, .verdict = verdict});
    output_.say(verdict);
    const bool has_limit = limited || job_.timeouts.job.count() > 0;
    output_.finish(has_limit ? std::optional(job_.timeouts.reader_limit()) : std::nullopt,
                   [this](bool wrote_all) { leave(wrote_all); });
}

void Starter::leave(bool wrote_all) {
    if (!wrote_all) output_.say(kDroppedOutput);
    output_.flush_briefly();
    front_->finish(code_ == 0 && !wrote_all ? kExitError : *code_);
}

}  // namespace rankrun::launcher
