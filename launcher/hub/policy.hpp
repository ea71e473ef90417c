// What becomes of the job: a pure state machine. Events go in with the time, and actions come out.
//
//     running --failure, restart--> restarting --all idle, and launched again--> running
//     running --all done, failure or stop request--> ending --all idle--> ended
//
// Under shrink, respawn and continue a failure leaves it running. Otherwise one that only echoes another's
// waits a moment for that to come. Ranks that end once it has left `running` are not counted as failures.
#pragma once

#include <functional>

#include "hub/epochs.hpp"
#include "hub/failure.hpp"
#include "hub/live_ranks.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

/// An attempt's ranks are being started.
struct Launched {
    int ranks = 0;
};
struct Spawned {
    int job = 0, ranks = 0;
};
struct NodeLost {
    int launcher = 0;
    std::string host, why;
    std::vector<ProcId> ranks;
    bool matters = true;  ///< it had ranks, or was the hub
    bool was_hub = false;
    bool has_left = false;  ///< it was told to, so that is not counted as a failure
};
/// Restart, although nothing has failed.
struct PlannedRestart {
    std::string why;
};
struct Stalled {
    Failure failure;
    bool singled_out = false;  ///< its ranks are elsewhere than the rest
    std::string what;          ///< for KillRank
};
/// The answer to WantStacks.
struct StacksShown {};
/// Every launcher has answered StopRanks.
struct AllIdle {};
/// deadline() may have passed.
struct Tick {};

struct Say {
    std::string text;
    bool verdict = false;  ///< why the job ends
};
struct Relaunch {};
/// Respawn the ranks of this one's lost launcher, on a spare.
struct UseSpare {
    int rank = 0;
};
/// What the launchers that remain could do after a failure.
struct Outlook {
    int ranks = 0;            ///< in a restart
    int min_ranks = 1;        ///< that restart and respawn may go on with
    bool lacks_gpus = false;  ///< a restart leaves ranks out since too few GPUs are healthy
    bool has_spare = false;   ///< that can respawn the ranks of the node that was lost
    bool may_grow = false;    ///< so too few are waited out
};
/// Why a job ends that is left with fewer ranks than `outlook.min_ranks`, and the ways out.
std::string too_few_ranks_text(const Outlook& outlook, const FailureRules& rules);
/// The job has timed out, and is ended once they have been shown.
struct WantStacks {};

class Policy {
public:
    using Input = std::variant<Launched, Spawned, RankEnded, FromRank, FenceReached, NodeLost, StopRequest,
                               Stalled, StacksShown, AllIdle, Tick, PlannedRestart>;
    /// A Failure is for the record.
    using Action = std::variant<Failure, Say, TellRanks, Respawn, KillRank, StopRanks, Relaunch, Finish,
                                JobOver, RanksDied, WantStacks, UseSpare>;

    /// Without `foresee`, a restart has as many ranks as the attempt.
    Policy(FailureRules rules, Duration timeout, Duration recovery_limit, bool shows_stacks = false,
           std::function<Outlook(const Failure&)> foresee = {});

    /// For a successor, which resumes from it before all else.
    RestartHistory history(Time now) const;
    void resume(const RestartHistory& history, Time now);

    std::vector<Action> handle(const Input& input, Time now);
    std::optional<Time> deadline() const;
    /// Null until the job is ending.
    const Finish* outcome() const { return running() || restarting() ? nullptr : &finish_; }
    bool ended() const { return phase_ == Phase::ended; }
    bool running() const { return phase_ == Phase::running; }
    bool restarting() const { return phase_ == Phase::restarting; }

private:
    enum class Phase { running, restarting, ending, ended };

    /// All that a restart forgets.
    struct AttemptState {
        LiveRanks live_ranks;
        int ranks = 0;
        Epochs epochs;
        bool uses_library = false, had_failure = false;
        std::vector<Failure> undecided;      // until a rank shows that it uses the library
        std::optional<Failure> unrecovered;  // a rank's own error, until an epoch has formed without it
        std::vector<RankEnded> secondaries;  // until their cause has shown itself
        OtherFailures others;
        std::optional<Time> library_deadline, recovery_deadline, cause_deadline;
    };

    void on(const Launched& launched);
    void on(const Spawned& spawned) { attempt_.live_ranks.add_job(spawned.job, spawned.ranks); }
    void on(const RankEnded& ended);
    void on(const FromRank& from);
    void on(const FenceReached& fence);
    void on(const NodeLost& lost);
    void on(const StopRequest& request);
    void on(const Stalled& stalled);
    void on(const StacksShown& /*shown*/) {
        if (phase_ != Phase::ending) time_out();
    }
    void on(const AllIdle& idle);
    void on(const Tick& tick);
    void on(const PlannedRestart& restart);

    void time_out();
    void fail(const Failure& failure);
    void decide(const Failure& failure);
    void absorb(const Failure& failure);
    Outlook outlook_after(const Failure& failure) const;
    void recover(const Failure& failure, bool replace);
    int counted_failures() const;
    void go_on_without(const Failure& failure);
    void tell(const Epochs::News& news);
    void review();
    void give_up(const Failure& failure, const std::string& reason);
    void end(int code, const std::string& headline, const std::string& details, StopRanks how);
    void say_verdict();
    std::string stopped_text(const char* which) const;
    bool stops_at_failure() const {
        return rules_.action == OnFailure::abort || rules_.action == OnFailure::restart;
    }
    // After a failure, the library's ranks abandon fences or skip them, so counting them proves nothing.
    bool counts_fences() const { return !attempt_.had_failure || rules_.action == OnFailure::go_on; }

    FailureRules rules_;
    Duration timeout_, recovery_limit_;
    bool shows_stacks_;
    std::function<Outlook(const Failure&)> foresee_;
    Phase phase_ = Phase::running;
    bool idle_ = false;  // between attempts
    std::optional<Time> began_;
    AttemptState attempt_;
    std::vector<PastFailure> failures_;
    std::optional<Time> job_deadline_, verdict_deadline_;
    Finish finish_;
    std::string verdict_;                    // still to be said
    std::optional<std::int64_t> blamed_at_;  // Failure::error_time, if the verdict is about one

    Time now_;
    std::vector<Action> actions_;
};

}  // namespace rankrun::launcher
