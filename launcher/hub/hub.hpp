// The job's one authority, as a pure state machine: (state, input, now) -> (state, outputs). It lays the
// ranks out, serves their exchange, and turns the policy's decisions into orders. The leader's membership
// runs it.
//
//     gathering --every launcher has offered--> staging --the delay and the checks are over--> preparing
//     preparing --the rendezvous is ready--> launched
//     any of these --the policy stops the ranks--> stopping --every launcher is idle or lost--> finished
//     stopping --the same, for a restart--> staging
//     a successor: gathering --the others have come, or cannot be running ranks--> stopping, for a restart
//
// Its parts are in hub.cpp (ranks), hub_attempts.cpp (staging), hub_nodes.cpp (launchers come, are lost,
// and succeed each other) and hub_leaving.cpp (launchers that are told to stop).
//
// No attempt is launched until every launcher has said that the last one's ranks are gone, or is lost. That a
// lost launcher's ranks no longer run is membership's promise: see membership/timing.hpp.
#pragma once

#include <set>

#include "hub/exchange.hpp"
#include "hub/lookout.hpp"
#include "hub/policy.hpp"
#include "hub/staffing.hpp"
#include "job/record.hpp"
#include "job/status.hpp"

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
        Rendezvous rendezvous;
    };
    /// While the job is suspended, its time stands still.
    struct Suspended {
        bool suspended = false;
    };
    using Input = std::variant<Arrived, Received, Lost, Prepared, Suspended, Tick>;

    struct Send {
        std::vector<int> launchers;
        Stamped<Order> order;
    };
    /// Asks for an attempt's rendezvous. If that cannot be made, a StopRequest must follow.
    struct Prepare {
        int attempt = 0;
        bool several_hosts = false;
    };
    /// Under --failover: state() must be replicated again.
    struct StateChanged {};
    using Output = std::variant<Send, Say, Record, Prepare, StateChanged>;

    struct Succession {
        JobState job;
        std::optional<Finish> outcome;
        int predecessor = 0;
        std::string why;            ///< that was lost
        std::vector<bool> awaited;  ///< by launcher: it will arrive, or be lost
    };

    /// Its own launcher is present from the start. `spec` must outlive the hub.
    Hub(const JobSpec& spec, Settings settings, Time now);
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
    int ranks() const { return launch_.layout.ranks; }
    /// These take the code that node 0 is about to exit with.
    Record last_record(int code) const;
    JobStatus status(int code) const;

private:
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
    void on(int launcher, const Notice& notice);
    void on(int launcher, const GpuChanged& change);
    void on(int launcher, const Idle& idle);
    void on(int launcher, const Checked& checked);
    void on(int launcher, const FromRank& from);
    void on(int /*launcher*/, const FenceReached& fence) { decide(fence); }
    void on(int /*launcher*/, const PortOpen& open) { broadcast(open); }

    void act(const Failure& failure);
    void act(const Say& say);
    void act(const TellRanks& tell);
    void act(const Respawn& respawn);
    void act(const JobOver& over) { exchange_.end_job(over.job); }
    void act(const RanksDied& died);
    void act(const KillRank& kill) { send_to_owner({kill.job, kill.rank}, kill); }
    void act(const StopRanks& stop);
    void act(const Relaunch& relaunch);
    void act(const Finish& finish);
    void act(const WantStacks& want);
    void act(const UseSpare& use);

    void on_stall(const Sight& sight);
    void show_stacks(const std::string& heading, const Sight& sight);
    void mention_unwatched_ranks();
    void on_spawned(const Launch& launch);
    void check_fences();
    void decide(const Policy::Input& input);
    void release_held();
    void hold_input();
    Time job_time() const { return job_time_at(now_); }
    Time job_time_at(Time now) const { return suspended_at_.value_or(now) - time_suspended_; }

    Outlook foresee(const Failure& failure);
    int launcher_to_blame(const Failure& failure) const;
    void begin_first_attempt();
    void advance_staging();
    bool start_checks();
    bool awaits_nodes();
    void lay_out_attempt();
    void mention_changes(const Layout& before);

    void end_gathering();
    void give_up_on_awaited();
    void take_over();
    void welcome_latecomer(int launcher);
    void lose_ranks(const std::vector<int>& launchers, const std::string& why);
    void tell_news();
    bool may_leave(int launcher, const StopRequest& request) const;
    void let_leave(int launcher, const StopRequest& request);
    void settle_departures();
    bool hands_over();
    void drop(int launcher, const std::string& why);
    void say(std::string text) { outputs_.emplace_back(Say{std::move(text)}); }
    void check_idle();
    void send(std::vector<int> launchers, Order order);
    void send_to_owner(ProcId id, Order order);
    void broadcast(Order order);

    const JobSpec& spec_;
    Settings settings_;
    Policy policy_;
    LauncherRoster roster_;
    Staffing staffing_;
    Launch launch_;
    Exchange exchange_;
    Lookout lookout_;
    std::optional<StopRanks> stopping_;
    std::set<std::string> notices_;
    std::optional<Finish> finish_;
    JobStatus status_;

    struct Staging {
        bool first = false;
        std::optional<Time> not_before, nodes_by;
    };
    bool gathering_ = true;
    std::optional<Staging> staging_;
    std::optional<int> culprit_;  // the launcher at which this attempt failed first, or kNoLauncher
    bool state_changed_ = false, interrupted_ = false;
    std::optional<Succession> succession_;  // until this has taken over

    /// What the losses of one batch share.
    struct Batch {
        std::optional<Outlook> outlook;
        std::optional<control::Revoke> revoke;
        RanksDied died;
    };
    std::optional<Batch> batch_;

    std::optional<Time> arrive_by_;
    std::optional<Time> library_by_;  // for --hang-timeout to be of any use
    std::optional<Time> prepare_by_;  // and until then, orders wait behind the Launch
    std::vector<Send> behind_launch_;
    std::optional<Time>
        tell_finished_at_;  // in batches, or a job's end would take ranks x launchers messages
    control::Finished finished_;
    std::optional<Time>
        hold_until_;  // the policy's input waits for signals that other launchers may be getting
    std::vector<Policy::Input> held_;
    std::map<int, StopRequest> departing_;  // meanwhile, by launcher
    std::optional<Time> suspended_at_;
    Clock::duration time_suspended_{};

    Time now_;
    std::vector<Output> outputs_;
};

}  // namespace rankrun::launcher
