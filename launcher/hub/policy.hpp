// What becomes of the job: a pure state machine. Events go in with the time, and actions come out.
//
//     running --failure, restart--> restarting --all idle--> running
//     running --all done, failure or stop request--> ending --all idle--> ended
//
// Under shrink and respawn a failure leaves it running. Ranks that end once it has left `running` were
// stopped by rankrun, and are not failures.
#pragma once

#include "hub/desertion.hpp"
#include "hub/failure.hpp"
#include "hub/membership.hpp"
#include "job/spec.hpp"

namespace rankrun::launcher {

/// An attempt's ranks are being started.
struct Launched {
    int ranks = 0;
};
struct NodeLost {
    int launcher = 0;
    std::string host, why;
    int first_rank = 0, ranks = 0;
};
/// Every launcher has answered StopRanks.
struct AllIdle {};
/// deadline() may have passed.
struct Tick {};

struct Say {
    std::string text;
    bool verdict = false;  ///< why the job ends
};
struct Relaunch {};

class Policy {
public:
    using Input =
        std::variant<Launched, RankEnded, FromRank, FenceReached, NodeLost, StopRequest, AllIdle, Tick>;
    /// A Failure is for the record.
    using Action = std::variant<Failure, Say, TellRanks, Respawn, KillRank, StopRanks, Relaunch, Finish>;

    Policy(const FailureRules& rules, Duration timeout, Duration recovery_limit);

    std::vector<Action> handle(const Input& input, Time now);
    std::optional<Time> deadline() const;
    bool ended() const { return phase_ == Phase::ended; }
    bool running() const { return phase_ == Phase::running; }

private:
    enum class Phase { running, restarting, ending, ended };
    enum class State { live, finished, failed };

    /// All that a restart forgets.
    struct AttemptState {
        std::vector<State> ranks;
        int live = 0, failed = 0;
        int seats = 0;  // ranks on launchers that are not lost
        Membership membership;
        Desertion desertion;
        bool uses_library = false, had_failure = false;
        std::vector<Failure> undecided;      // until a rank shows that it uses the library
        std::optional<Failure> unrecovered;  // a rank's own error, until an epoch has formed without it
        std::optional<Time> library_deadline, recovery_deadline;
    };

    void on(const Launched& launched);
    void on(const RankEnded& ended);
    void on(const FromRank& from);
    void on(const FenceReached& fence);
    void on(const NodeLost& lost);
    void on(const StopRequest& request);
    void on(const AllIdle& idle);
    void on(const Tick& tick);

    bool retire(int rank, State state);
    void fail(const Failure& failure);
    void decide(const Failure& failure);
    void absorb(const Failure& failure);
    void tell(const Membership::News& news);
    void review();
    void give_up(const Failure& failure, const std::string& reason);
    void end(int code, const std::string& headline, const std::string& details, StopRanks how);
    void say_verdict();
    std::string stopped_text(const char* which) const;

    FailureRules rules_;
    Duration timeout_, recovery_limit_;
    Phase phase_ = Phase::running;
    AttemptState attempt_;
    std::vector<std::string> failures_;
    std::optional<Time> job_deadline_, verdict_deadline_;
    Finish finish_;
    std::string verdict_;  // still to be said

    Time now_;
    std::vector<Action> actions_;
};

}  // namespace rankrun::launcher
