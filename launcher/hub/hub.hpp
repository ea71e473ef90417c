// The job's one authority, as a pure state machine: it takes an input and the time, and returns outputs. The
// leader's membership runs it. The hub keeps track of the launchers and of the phase, and turns the policy's
// decisions into orders. These classes do the rest:
//
//     Policy      what a failure leads to          Attempts    getting the next attempt ready
//     Exchange    fences, names and spawned jobs   Departures  launchers that are told to stop
//     Lookout     queries about the ranks          HubOutputs  orders and messages on their way out
//
// No attempt is launched until every launcher has said that its ranks of the last one are gone, or is lost.
// Membership guarantees that a lost launcher's ranks no longer run; membership/timing.hpp shows how.
#pragma once

#include "hub/collector.hpp"
#include "hub/departures.hpp"
#include "job/role.hpp"

namespace rankrun::launcher {

class Hub {
public:
    struct Settings {
        std::string job_id, host;
        int launchers = 1;
        Duration arrival_limit{0};  ///< for the other launchers' links
        bool under_slurm = false;
        bool keeps_verdict = false;  ///< for status(), where srun's own words would follow it if it were said
        int own = 0;                 ///< the launcher that it runs in
    };

    /// It has no ranks. If it was present already, it had lost touch and has ended them.
    struct Arrived {
        int launcher = 0;
        std::string host, address;
        bool can_lead = false;
    };
    struct Received {
        int launcher = 0;
        Stamped<Event> event;
    };
    /// Launchers that are lost together come in one batch, since each batch costs a look at all the others.
    struct Lost {
        std::vector<int> launchers;
        std::string why;
    };
    /// The answer to Prepare.
    struct Prepared {
        int attempt = 0;
        Endpoints endpoints;
    };
    /// While the job is suspended, its time stands still.
    struct Suspended {
        bool suspended = false;
    };
    using Input = std::variant<Arrived, Received, Lost, Prepared, Suspended, Tick>;

    using Send = HubOutputs::Send;
    using Prepare = HubOutputs::Prepare;
    using Output = HubOutputs::Output;

    struct Succession {
        JobState job;
        std::optional<Finish> outcome;
        int predecessor = 0;
        std::string why;            ///< that was lost
        std::vector<bool> awaited;  ///< by launcher: it will arrive, or be lost
    };

    /// Its own launcher is present from the start. `options` must outlive the hub.
    Hub(const HubOptions& options, Settings settings, Time now);
    /// Makes it a successor. Call it first.
    void succeed(Succession succession, Time now);

    std::vector<Output> handle(Input input, Time now);
    /// When it next needs a Tick.
    std::optional<Time> deadline() const;

    JobState state(Time now) const;
    /// Null until the job is ending.
    const Finish* outcome() const { return policy_.outcome(); }
    /// Whether a signal ends the job, so that someone is waiting.
    bool is_interrupted() const { return interrupted_; }
    int ranks() const { return attempts_.launch().layout.ranks; }
    /// These take the code that node 0 is about to exit with.
    Record last_record(int code) const;
    JobStatus status(int code) const;

private:
    /// Each phase leads to the next, and `stopped` to `staging` for a restart. The policy can begin
    /// `stopping` in any earlier phase. A new leader goes from `gathering` straight to `stopping`.
    enum class Phase {
        gathering,  ///< until every launcher has made its offer
        staging,    ///< until Attempts is ready
        preparing,  ///< until the attempt's endpoints have been made
        running,
        stopping,  ///< until every launcher is idle or lost
        stopped,   ///< until the policy restarts or finishes the job
        finished
    };

    void take(const Arrived& arrived);
    void take(Received& received);
    void take(const Lost& lost);
    void take(const Prepared& prepared);
    void take(const Suspended& change);
    void take(const Tick& tick);

    void on(int launcher, const Offer& offer);
    void on(int launcher, const RankStarted& started);
    void on(int launcher, const RankEnded& ended);
    void on(int launcher, const StopRequest& request);
    void on(int launcher, const GpuChanged& change);
    void on(int launcher, const Idle& idle);
    void on(int launcher, const Checked& checked);
    void on(int launcher, const FromRank& from);
    void on(int launcher, const RanksHung& hung);
    void on(int /*launcher*/, const Notice& notice) { outputs_.notify(notice); }
    void on(int /*launcher*/, const FenceReached& fence) { decide(fence); }
    void on(int /*launcher*/, const PortOpen& open) { outputs_.broadcast(open); }

    void decide(const Policy::Input& input);
    void fail(const std::string& why) { decide(StopRequest{kExitError, why, SIGTERM}); }
    void act(const Failure& failure);
    void act(const Say& say);
    void act(const TellRanks& tell) { outputs_.tell(tell, now_); }
    void act(const RanksDied& died) { outputs_.tell(died); }
    void act(const Respawn& respawn);
    void act(const JobOver& over) { exchange_.end_job(over.job); }
    void act(const KillRank& kill) { exchange_.send_to_owner({kill.job, kill.rank}, kill); }
    void act(const StopRanks& stop);
    void act(const Relaunch& relaunch);
    void act(const Finish& finish);
    void act(const WantStacks& want);
    void act(const UseSpare& use);

    void end_gathering();
    void give_up_on_awaited();
    void take_over();
    void advance_staging();
    void hand_over(int code);
    void check_idle();

    void welcome_joiner(int launcher);
    void lose_ranks(const std::vector<int>& launchers, const std::string& why);
    void release_held();
    void let_go(const std::map<int, StopRequest>& leaving);
    void check_fences();
    void show_stacks(const std::string& heading, const QueryResult& result);
    /// The time without that for which the job was suspended.
    Time job_time(Time now) const { return suspended_at_.value_or(now) - time_suspended_; }

    const HubOptions& options_;
    Settings settings_;
    LauncherTable table_{settings_.launchers};
    HubOutputs outputs_{table_, options_.verbosity.quiet};
    Policy policy_;
    Exchange exchange_;
    Attempts attempts_{options_, table_, outputs_, exchange_};
    Departures departures_{options_, table_, exchange_};
    Collector collector_{table_, outputs_};

    Phase phase_ = Phase::gathering;
    StopRanks stop_;  // the latest, for a launcher that arrives while ranks are stopping
    std::optional<Succession> succession_;  // until this hub has taken over
    std::optional<Time> arrive_by_, prepare_by_;
    std::optional<Time> library_by_;  // --hang-timeout gets a warning if no rank has used the library by then
    JobStatus status_;
    bool interrupted_ = false;
    std::optional<Time> suspended_at_;
    Clock::duration time_suspended_{};
    Time now_;
};

}  // namespace rankrun::launcher
