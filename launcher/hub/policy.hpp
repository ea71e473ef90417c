// The failure policy decides whether the job continues, restarts or ends. It is a pure state machine that
// takes an event and the time, and returns actions.
//
//     running     --a failure under restart, or a planned restart----->  restarting
//     restarting  --all launchers are idle, and ranks are launched---->  running
//     running     --all ranks are done, a failure, or a stop request-->  ending
//     ending      --all launchers are idle---------------------------->  ended
//
// Under shrink, respawn and continue, a tolerated failure leaves the job in `running`. Under abort and
// restart, a secondary failure (a rank that only lost a peer) is held briefly, so that the failure which
// caused it can arrive; hub/absentees.hpp finds a cause that does not fail. Ranks that end after the job has
// left `running` do not count as failures, unless they exit with a final code during a restart.
//
// If the ranks are independent tasks, the job also stays in `running` after a failure, unless the other ranks
// need the failed one: it had joined their MPI or PMIx job and not finalized, or they wait for it in a fence.
#pragma once

#include <functional>

#include "hub/absentees.hpp"
#include "hub/epochs.hpp"
#include "hub/failure.hpp"
#include "hub/live_ranks.hpp"
#include "hub/outlived.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

/// An attempt's ranks are being started.
struct Launched {
    int ranks = 0;
    std::vector<bool> services;  ///< for each rank, whether it runs a --service; empty if none does
    int sidecars = 0;            ///< how many of the last ranks are outside the job's world
};
struct Spawned {
    int job = 0, ranks = 0;
};
struct NodeLost {
    int launcher = 0;
    std::string host, why;
    std::vector<ProcId> ranks;
    bool matters = true;  ///< the launcher had ranks, or ran the hub
    bool was_hub = false;
    bool has_left = false;  ///< the launcher was told to leave, so this does not count as a failure
};
/// Asks for a restart although nothing has failed.
struct PlannedRestart {
    std::string why;
};
struct Stalled {
    Failure failure;
    bool singled_out = false;  ///< there is evidence against the failure's ranks
    std::string what;          ///< passed on as KillRank::what
};
/// The hub's launcher has to exit, although independent ranks may still run elsewhere.
struct Disband {};
/// The answer to WantStacks.
struct StacksShown {};
/// The answer to WantCulprit.
struct Looked {
    QueryResult result;
};
/// Every launcher has answered StopRanks.
struct AllIdle {};
/// Tells the policy that deadline() may have passed.
struct Tick {};

struct Say {
    std::string text;
    bool verdict = false;  ///< the text says why the job is ending
};
struct Relaunch {};
/// Asks the hub to respawn, on a spare, all ranks of the lost launcher that ran `rank`.
struct UseSpare {
    int rank = 0;
};
/// What the remaining launchers could run after a failure.
struct Outlook {
    int ranks = 0;            ///< how many ranks a restart would have
    int min_ranks = 1;        ///< the fewest ranks that restart and respawn may continue with
    bool lacks_gpus = false;  ///< a restart would omit ranks because too few GPUs are healthy
    bool has_spare = false;   ///< a spare can respawn the ranks of the lost node
    bool may_grow = false;    ///< more launchers may join, so a job with too few ranks waits for them
};
/// Returns the message for a job that ends because it has fewer than `outlook.min_ranks` ranks left,
/// including what the user can do about it.
std::string too_few_ranks_text(const Outlook& outlook, const FailureRules& rules);
/// Asks the hub to show the ranks' stacks because the job has timed out. The job ends after StacksShown.
struct WantStacks {};
/// Asks the hub to look at the ranks, because one has timed out waiting for the others.
struct WantCulprit {};

class Policy {
public:
    using Input = std::variant<Launched, Spawned, RankEnded, FromRank, FenceReached, NodeLost, StopRequest,
                               Stalled, StacksShown, AllIdle, Tick, PlannedRestart, Disband, Looked>;
    /// A Failure action only reports the failure, so that the hub can record it.
    using Action = std::variant<Failure, Say, TellRanks, Respawn, KillRank, StopRanks, Relaunch, Finish,
                                JobOver, RanksDied, WantStacks, UseSpare, ReleaseTask, WantCulprit>;

    /// Without `foresee`, the policy assumes that a restart has as many ranks as the current attempt.
    Policy(FailureRules rules, Duration timeout, Duration recovery_limit, bool shows_stacks = false,
           std::function<Outlook(const Failure&)> foresee = {});

    /// Returns the history that a new leader needs. That leader's policy must get it through resume() before
    /// any other call.
    RestartHistory history(Time now) const;
    void resume(const RestartHistory& history, Time now);

    std::vector<Action> handle(const Input& input, Time now);
    std::optional<Time> deadline() const;
    /// Returns the job's outcome, or null until the job is ending.
    const Finish* outcome() const { return running() || restarting() ? nullptr : &finish_; }
    bool ended() const { return phase_ == Phase::ended; }
    bool running() const { return phase_ == Phase::running; }
    bool restarting() const { return phase_ == Phase::restarting; }
    /// Whether the ranks are independent tasks, and have so far shown no sign of working together.
    bool are_ranks_apart() const { return rules_.independent && running() && !works_together(); }

private:
    enum class Phase { running, restarting, ending, ended };

    /// The state that a restart discards.
    struct AttemptState {
        LiveRanks live_ranks;
        int ranks = 0, sidecars = 0;
        Epochs epochs;
        bool uses_library = false, reached_fence = false, had_failure = false;
        /// Failures that are held until some rank turns out to use the rankrun library.
        std::vector<Failure> undecided;
        /// A rank's own error exit or abort, kept until a new epoch has formed without that rank.
        std::optional<Failure> unrecovered;
        /// Secondary failures that are held until the failure which caused them arrives.
        std::vector<RankEnded> secondaries;
        Absentees absentees;
        bool awaits_look = false;
        OtherFailures others;
        OutlivedFailures outlived;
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
    void on(const Disband& disband);
    void on(const Looked& looked);

    bool outlives(const RankEnded& ended);
    void name_outlived(int live);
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
    std::string why_tasks_are_stopped() const;
    bool works_together() const { return attempt_.uses_library || attempt_.reached_fence; }
    bool is_sidecar(ProcId id) const { return id.job == 0 && id.rank >= attempt_.ranks - attempt_.sidecars; }
    bool stops_at_failure() const {
        return rules_.action == OnFailure::abort || rules_.action == OnFailure::restart;
    }
    // After a failure, ranks that use the rankrun library abandon or skip fences, so fence counts cannot show
    // an early exit.
    bool counts_fences() const { return !attempt_.had_failure || rules_.action == OnFailure::go_on; }

    FailureRules rules_;
    Duration timeout_, recovery_limit_;
    bool shows_stacks_;
    std::function<Outlook(const Failure&)> foresee_;
    Phase phase_ = Phase::running;
    bool idle_ = false;  // true between attempts
    std::optional<Time> began_;
    AttemptState attempt_;
    std::vector<PastFailure> failures_;
    std::optional<Time> job_deadline_, verdict_deadline_;
    Finish finish_;
    /// The message about why the job ends, until it is printed.
    std::string verdict_;
    /// The failure that `verdict_` blames, if it blames one.
    std::optional<Failure> blamed_;

    Time now_;
    std::vector<Action> actions_;
};

}  // namespace rankrun::launcher
