#include "agent/ending.hpp"

#include "io/time_limit.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kSharedFileLimit = std::chrono::seconds(10);

}  // namespace

void Ending::on_stop_signal(int signal) {
    // This signal may have ended the wait for the GPUs' driver, and so the job, while it was still pending.
    const bool was_foreseen = stop_signal_ == 0 && code_ == exit_code_for_signal(signal) && !parts_.placer;
    if (stop_signal_ == 0) stop_signal_ = signal;
    if (signal == SIGINT) ++interrupts_;
    if (!begun() || was_foreseen) return;
    if (*code_ == 0) code_ = exit_code_for_signal(signal);
    leave();
}

void Ending::begin(const Finish& finish) {
    // Under srun, the leader's messages reach the same terminal. A follower repeats them only on its own
    // console.
    if (!link_.leads() && parts_.setup.role.has_own_console) {
        parts_.output.say(finish.summary);
        pass_on({.code = finish.code, .is_followers = true});
    }
    jobs_code_ = finish.code;
    begin_with(finish.code);
}

void Ending::begin_alone(const std::string& verdict, const GaveUp& gave_up) {
    JobStatus status{.code = told_to_stop() ? exit_code_for_signal(stop_signal_) : kExitError,
                     .lost_a_launcher = true,
                     .verdict = verdict,
                     .unlinked = gave_up.never_linked ? gave_up.why : ""};
    if (gave_up.outcome) {
        status.code = gave_up.outcome->code;
        status.verdict = gave_up.outcome->summary;
    }
    // Under a recovery policy, this launcher may just be cut off from a job that continues without it.
    const bool speaks_for_job =
        !parts_.setup.spec.failure.recovers() || gave_up.never_linked || gave_up.outcome;
    if (!speaks_for_job || !pass_on(status)) parts_.output.say(status.verdict);
    begin_with(status.code);
}

void Ending::report_late_error(const StopRequest& error) {
    if (*code_ == 0) code_ = error.code;
    parts_.output.say(error.text);
}

void Ending::abandon() {
    parts_.setup.folders.note_shared_memory();
    kill_descendants(std::chrono::seconds(30));
    remove_folders();
    code_ = exit_code_for_signal(SIGKILL);
    // If another launcher can take over as leader, that one reports how the job ends.
    if (link_.has_successors() && !jobs_code_) recorded_ = passed_on_ = true;
    leave();
}

void Ending::begin_with(int code) {
    code_ = code;
    remove_folders();
    flush([this] {
        if (!link_.leads()) leave();
        link_.when_alone([this] {
            record_end();
            flush([this] {
                pass_on_jobs_status();
                flush([this] { leave(); });
            });
        });
    });
}

void Ending::remove_folders() {
    JobFolders& folders = parts_.setup.folders;
    folders.remove_own();
    const auto remove_shared = [&folders] {
        folders.remove_shared();
        return true;
    };
    if (folders.shares() && !succeeds_within(kSharedFileLimit, remove_shared))
        parts_.output.say("left the job's shared folder behind, since its file system does not answer");
}

// Writes the remaining output. After a successful job the reader may take as long as it likes, as with any
// command. After a failure or a stop signal, or under --timeout, a stalled reader gets only the grace period.
void Ending::flush(Callback then) {
    const Timeouts& timeouts = parts_.setup.spec.timeouts;
    const Duration patience = hurried() ? Duration(200) : timeouts.reader_limit();
    const bool limited = *code_ != 0 || told_to_stop() || timeouts.job.count() > 0;
    parts_.output.finish(limited ? std::optional(patience) : std::nullopt,
                         [this, then = std::move(then)](bool complete) {
                             if (complete) return then();
                             if (*code_ == 0) code_ = kExitError;
                             parts_.output.say(kDroppedOutput);
                             leave();
                         });
}

void Ending::record_end() {
    if (link_.leads() && !std::exchange(recorded_, true)) link_.record_end(*code_);
}

bool Ending::pass_on(const JobStatus& status) const {
    const auto& hook = parts_.setup.hooks.pass_on_status;
    return hook && succeeds_within(kSharedFileLimit, [&hook, status] { return hook(status); });
}

void Ending::pass_on_jobs_status() {
    if (!link_.leads() || std::exchange(passed_on_, true)) return;
    if (const JobStatus status = link_.status(*code_); !pass_on(status)) parts_.output.say(status.verdict);
}

// An independent task exits with its rank's own code, unless that would hide an error of rankrun's.
int Ending::code_of_task(std::optional<int> own) const {
    if (!parts_.setup.spec.failure.independent) return *code_;
    // Even after MPI_Abort(0), a rank that was stopped has not succeeded.
    if (!own) return *code_ != 0 ? *code_ : exit_code_for_signal(SIGTERM);
    return *own == 0 && (code_ != jobs_code_ || code_ == kExitError) ? *code_ : *own;
}

void Ending::leave() {
    record_end();
    pass_on_jobs_status();
    parts_.input.let_discarding_end();
    parts_.output.flush_briefly();
    parts_.output.hand_over();
    // srun prints a line for each task that fails, so followers exit with 0. The leader's exit code is enough
    // for Slurm's records.
    const bool said_by_node_0 = !link_.leads() && parts_.setup.role.has_starter && code_ == jobs_code_;
    if (parts_.tasks != nullptr)
        parts_.tasks->let_exit([this](std::optional<int> own) { return code_of_task(own); });
    parts_.front.finish(said_by_node_0 ? 0 : *code_);
}

}  // namespace rankrun::launcher
