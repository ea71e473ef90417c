// One launcher's membership of its job: its links, its lease, and the election. It is a state machine without
// I/O, and holds the hub while this launcher leads. agent/hub_link.hpp drives it, and so does the simulator.
//
//     joining --a Welcome--> following --the leader exits, is silent, or has given it up--> detaching
//     leading --it has lost its quorum, or there is a newer leader--> detaching
//     detaching --its ranks are gone--> seeking --a Welcome--> following
//     seeking --it is elected--> leading
//     any of these --the job's Finish, or no way back into it--> done
//
// A broken connection is only dialed again. A peer is taken for dead when it has been silent for the
// time-out, or when its kernel has closed a connection in good order and it has not come back.
//
// The promise is that two attempts never run at once: timing.hpp shows how. It holds for ranks whose launcher
// runs, or that are paused with it.
#pragma once

#include "membership/election.hpp"
#include "membership/follower.hpp"
#include "membership/leader.hpp"

namespace rankrun::launcher {

class Membership {
public:
    struct Settings {
        Self self;
        std::optional<Contact> leader;  ///< the last one that it has followed; none if that is itself
        bool open = false;              ///< launchers may join while the job runs
        /// How long the first dial may go without reaching the leader's host. Its process has
        /// Hub::Settings::arrival_limit to answer.
        Duration dial_limit{0};
        bool speaks = false;  ///< it says when the leader is silent, which one follower does for all
        Hub::Settings hub;
    };
    using Effects = std::vector<Effect>;

    /// `options` must outlive it.
    Membership(const HubOptions& options, Settings settings, Time now);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;

    /// Call it first, and then at each deadline().
    Effects wake(Time now);
    std::optional<Time> deadline() const;
    Effects handle(const net::Input& input, Time now);
    /// From this launcher's agent.
    Effects send(Stamped<Event> event, Time now);
    /// For the hub, if it runs here.
    Effects tell_hub(Hub::Input input, Time now);
    /// The answer to Detached.
    Effects ranks_are_gone(Time now);

    /// Whether another could be elected if this launcher exited.
    bool has_successors() const { return self_.candidates.size() > 1; }
    /// Null unless it runs here.
    const Hub* hub() const { return hub_ ? &*hub_ : nullptr; }

private:
    enum class Phase { joining, following, leading, detaching, seeking, done };
    using Route = Routes::Route;
    /// How it came to be out of the job.
    struct Loss {
        std::string text;
        bool is_final = false;       ///< it will not look for the job again
        bool leader_exited = false;  ///< so only an election can follow
    };

    Effects step(Time now, const std::function<void()>& action);
    void tick();
    void tick_follower();
    void tick_search();

    void take(const net::Opened& opened);
    void take(const net::DialFailed& failed);
    void take(const net::Progress& progress);
    void take(const net::Received& received);
    void take(const net::Broken& broken);
    void take(const net::HungUp& hung_up);
    void on_hello(ConnectionId connection, const Hello& hello);
    void on_reply(Route& route, const SharedMessage& message);
    void on_welcome(Route& route, const Welcome& welcome);
    void on_status(Route& route, const Status& status);
    void on_refusal(const Route& route, const Refusal& refusal);
    void forget_hang_up();

    void greet(const Route& route);
    void dial_candidates();
    void lose_leader(const std::string& why, bool is_final);
    void on_leader_exit();
    void step_down(const std::string& why);
    void detach(Loss loss, bool kills);
    void give_up(const std::string& why);
    void finish(const Finish& finish);
    void lead(std::optional<ReplicatedState> state);
    void run_hub();
    void trace(const std::string& text);
    bool has_expired_lease() const;
    bool has_no_leader() const { return phase_ == Phase::joining || phase_ == Phase::seeking; }

    const HubOptions& options_;
    std::optional<HubOptions> successors_options_;  // with node 0's rules, for a hub that succeeds another
    Settings settings_;
    Self& self_ = settings_.self;
    const Time began_;
    Phase phase_ = Phase::joining;
    std::optional<Time> next_tick_;
    bool held_ = false;
    bool stopping_ = false;  // the agent has asked to end the job, and so will not rejoin it

    Routes routes_{self_};
    Visitors visitors_;
    std::optional<Leader> leader_;
    std::optional<Hub> hub_;
    std::optional<Follower> follower_;
    std::optional<Election> election_;

    int session_ = 0;
    std::vector<SharedMessage> unsent_;     // events for the next leader
    const Route* hung_up_ = nullptr;        // the last leader's, once its kernel has closed it
    std::optional<Time> leader_exited_at_;  // unless it is back by then
    bool exited_in_session_ = false;
    Loss loss_;
    std::optional<Finish> job_ended_;  // until the ranks are gone
    int searching_ticks_ = 0;
    bool reached_ = false, answered_ = false;  // a leader's kernel, and a leader, ever
    std::optional<Timestamp> rival_asked_;
};

}  // namespace rankrun::launcher
