// One launcher's membership in its job: its links, its lease, and leader election. This is a state machine
// without I/O, which also owns the hub while this launcher is the leader. It is driven by agent/hub_link.hpp,
// and by the simulator in the tests.
//
//     joining    --a Welcome arrives---------------------------------------->  following
//     following  --the leader exits, is silent, or gives this launcher up--->  detaching
//     leading    --it loses its quorum, or there is a newer leader---------->  detaching
//     detaching  --its ranks are gone--------------------------------------->  seeking
//     seeking    --a Welcome arrives---------------------------------------->  following
//     seeking    --it is elected-------------------------------------------->  leading
//     any phase  --the job finishes, or there is no way back into it-------->  done
//
// A broken connection is simply dialed again. A peer counts as dead only when it has been silent for the link
// timeout, or when its kernel has closed a connection gracefully and the peer has not reconnected.
//
// Membership guarantees that two attempts never run at once; timing.hpp shows how. The guarantee covers ranks
// whose launcher is running, and ranks that are paused together with their launcher.
#pragma once

#include "membership/election.hpp"
#include "membership/follower.hpp"
#include "membership/leader.hpp"

namespace rankrun::launcher {

class Membership {
public:
    struct Settings {
        Self self;
        /// The leader that this launcher last followed. Empty if this launcher is the leader itself.
        std::optional<Contact> leader;
        bool open = false;  ///< whether launchers may join while the job runs
        /// How long the first dial may take to reach the leader's host. Once the host is reached, the
        /// leader's process has Hub::Settings::arrival_limit to answer.
        Duration dial_limit{0};
        /// Whether this launcher tells the user when the leader is silent. One follower does so for all.
        bool speaks = false;
        Hub::Settings hub;
    };
    using Effects = std::vector<Effect>;

    /// `options` must outlive this object.
    Membership(const HubOptions& options, Settings settings, Time now);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;

    /// Call this once at the start, and then at each deadline().
    Effects wake(Time now);
    std::optional<Time> deadline() const;
    Effects handle(const net::Input& input, Time now);
    /// Sends an event from this launcher's agent to the hub.
    Effects send(Stamped<Event> event, Time now);
    /// Passes an input to the hub if this launcher is the leader, and drops it otherwise.
    Effects tell_hub(Hub::Input input, Time now);
    /// The answer to Detached.
    Effects ranks_are_gone(Time now);

    /// Returns whether another launcher could be elected if this one exited.
    bool has_successors() const { return self_.candidates.size() > 1; }
    /// Returns null unless the hub runs in this launcher.
    const Hub* hub() const { return hub_ ? &*hub_ : nullptr; }

private:
    enum class Phase { joining, following, leading, detaching, seeking, done };
    using Route = Routes::Route;
    /// Why this launcher is out of the job.
    struct Loss {
        std::string text;
        bool is_final = false;       ///< this launcher will not try to rejoin
        bool leader_exited = false;  ///< the leader has exited, so the job can continue only by an election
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
    /// The options with node 0's job rules applied, for a hub that succeeds another.
    std::optional<HubOptions> successors_options_;
    Settings settings_;
    Self& self_ = settings_.self;
    const Time began_;
    Phase phase_ = Phase::joining;
    std::optional<Time> next_tick_;
    bool held_ = false;
    bool stopping_ = false;  // the agent has asked to end the job, so this launcher will not rejoin it

    Routes routes_{self_};
    Callers callers_;
    std::optional<Leader> leader_;
    std::optional<Hub> hub_;
    std::optional<Follower> follower_;
    std::optional<Election> election_;

    int session_ = 0;
    std::vector<SharedMessage> unsent_;     // events to send to the next leader
    const Route* hung_up_ = nullptr;        // the route to the last leader, once its kernel has closed it
    std::optional<Time> leader_exited_at_;  // when that leader counts as exited, unless it is back by then
    bool exited_in_session_ = false;
    Loss loss_;
    std::optional<Finish> job_ended_;  // the job's Finish, kept until the ranks are gone
    int searching_ticks_ = 0;
    /// Whether this launcher has ever reached a leader's kernel, and whether a leader has ever answered.
    bool reached_ = false, answered_ = false;
    std::optional<Timestamp> rival_asked_;
};

}  // namespace rankrun::launcher
