// The hub makes all decisions for the job. It is a pure state machine that takes an input and the time, and
// returns outputs. The leader's Membership runs it. The Hub class tracks the launchers and the job's phase,
// and turns the policy's decisions into orders. It delegates the rest:
//
//     Policy      decides what a failure leads to
//     Attempts    prepares the next attempt
//     Exchange    handles fences, published names and spawned jobs
//     Departures  handles launchers that are told to stop
//     Collector   answers queries about the ranks
//     HubOutputs  queues outgoing orders and messages
//
// No attempt is launched until every launcher either is lost or has reported that its ranks of the previous
// attempt are gone. Membership guarantees that a lost launcher's ranks are not running; membership/timing.hpp
// shows how.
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
        Duration arrival_limit{0};  ///< how long the other launchers have to connect
        bool under_slurm = false;
        /// Return the message about why the job ended from status() instead of printing it, because srun's
        /// own messages would be printed after it.
        bool keeps_verdict = false;
        int own = 0;  ///< the launcher in which this hub runs
    };

    /// A launcher has begun a session, and runs no ranks. If it was already present, it had lost contact and
    /// has ended its ranks.
    struct Arrived {
        int launcher = 0;
        std::string host, address;
        bool can_lead = false;
    };
    struct Received {
        int launcher = 0;
        Stamped<Event> event;
    };
    /// Launchers that are lost together are reported in one batch, because each batch costs a scan of all
    /// other launchers.
    struct Lost {
        std::vector<int> launchers;
        std::string why;
    };
    /// The answer to Prepare.
    struct Prepared {
        int attempt = 0;
        Endpoints endpoints;
    };
    /// The job was suspended or resumed. Job time stands still while the job is suspended.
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
        std::string why;  ///< why the predecessor was lost
        /// For each launcher, whether to expect it. Each expected launcher is later reported in Arrived or
        /// Lost.
        std::vector<bool> awaited;
    };

    /// The hub's own launcher is present from the start. `options` must outlive the hub.
    Hub(const HubOptions& options, Settings settings, Time now);
    /// Makes this hub the successor of an earlier leader's hub. Call it before any other method.
    void succeed(Succession succession, Time now);

    std::vector<Output> handle(Input input, Time now);
    /// Returns when the hub next needs a Tick.
    std::optional<Time> deadline() const;

    JobState state(Time now) const;
    /// Returns the job's outcome, or null until the job is ending.
    const Finish* outcome() const { return policy_.outcome(); }
    /// Returns whether a signal is ending the job, which means that someone is waiting for it to exit.
    bool is_interrupted() const { return interrupted_; }
    int ranks() const { return attempts_.launch().layout.ranks; }
    /// In these two functions, `code` is the exit code that node 0 is about to exit with.
    Record last_record(int code) const;
    JobStatus status(int code) const;

private:
    /// Each phase leads to the next one, except that a restart goes from `stopped` back to `staging`. The
    /// policy can enter `stopping` from any earlier phase. A new leader goes from `gathering` straight to
    /// `stopping`.
    enum class Phase {
        gathering,  ///< waiting for every launcher's offer
        staging,    ///< waiting for Attempts::is_ready()
        preparing,  ///< waiting for the attempt's endpoints to be created
        running,
        stopping,  ///< waiting for every launcher to be idle or lost
        stopped,   ///< waiting for the policy to restart or finish the job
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
    void on(int launcher, const OnlyServicesRun& only);
    void on(int launcher, const WarningMissed& missed);
    void on(int launcher, const Checked& checked);
    void on(int launcher, const FromRank& from);
    void on(int launcher, const RanksHung& hung);
    void on(int launcher, const TasksEnded& ended);
    void on(int /*launcher*/, const Notice& notice) { outputs_.notify(notice); }
    void on(int /*launcher*/, const FenceReached& fence) { decide(fence); }
    void on(int /*launcher*/, const PortOpen& open) { outputs_.broadcast(open); }
    void on(int /*launcher*/, const Imports& imports) { outputs_.broadcast(imports); }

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
    void act(const WantCulprit& want);
    void act(const UseSpare& use);
    void act(const ReleaseTask& release) { exchange_.send_to_owner({0, release.rank}, release); }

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
    /// Returns job time: the clock time minus all the time that the job has spent suspended.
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
    int missed_warning_ = 0;  // the signal that the next attempt is owed

    Phase phase_ = Phase::gathering;
    /// The latest stop order, kept for launchers that arrive while the ranks are being stopped.
    StopRanks stop_;
    std::optional<Succession> succession_;  // set until this hub has taken over
    std::optional<Time> arrive_by_, prepare_by_;
    /// If no rank has used the rankrun library by this time, the hub warns that --hang-timeout has no effect.
    std::optional<Time> library_by_;
    JobStatus status_;
    bool interrupted_ = false;
    std::optional<Time> suspended_at_;
    Clock::duration time_suspended_{};
    Time now_;
};

}  // namespace rankrun::launcher
