// A whole job in one thread, with simulated time. Each launcher runs the Membership that ships, and so the
// hub too. Agents, ranks and the network are models, and a seed decides all that happens to them.
//
// simulator.cpp has the seed's choices and the promises that are checked.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>

#include "membership/membership.hpp"

namespace simulator {

using namespace rankrun::launcher;
using namespace std::chrono_literals;

struct Fault {
    enum class Kind {
        pause,         ///< the launcher stands still, with its ranks
        pause_all,     ///< as under scontrol suspend
        outage,        ///< its packets are dropped
        rejection,     ///< its packets are answered with resets, as by a firewall
        mute,          ///< only those that it sends are dropped
        deaf,          ///< only those that are sent to it
        partition,     ///< of all launchers, into two sides
        reset,         ///< of its connections, once
        kill,          ///< of its processes
        crash,         ///< of its host, which closes nothing
        dies_sending,  ///< it is killed in the middle of its next broadcast
        term,          ///< it alone gets SIGTERM
        term_all,
    };
    Kind kind = Kind::pause;
    int launcher = 0;
    Time from, until;
};

/// Both connections of a link. Its ends are places in Job's list of launchers: 0 dialed, and 1 accepted.
struct Link {
    std::array<int, 2> ends{};
    std::array<ConnectionId, 2> ids{};
    std::array<Time, 2> arrives;  ///< the latest message's at each end, since TCP keeps their order
    std::array<bool, 2> held{true, false};
    bool opened = false, broken = false;
    bool watched = false;  ///< its idle connection is whole
};
using LinkPtr = std::shared_ptr<Link>;

struct Launcher {
    LauncherId id = 0;
    int node_rank = 0, number = kNoLauncher;
    bool far_side = false, slow = false;
    std::unique_ptr<Membership> membership;
    std::optional<Time> wakes_at;
    std::map<ConnectionId, LinkPtr> links;
    ConnectionId last_accepted = 0;
    bool listens = false, crashed = false;
    std::optional<std::size_t> dies_sending;  ///< the kind of order, or the number of kinds for any message

    std::optional<int> exit_code, told_code;
    bool was_attached = false, was_detached = false, was_killed = false, told_to_stop = false, alone = false;

    bool knew_only_node_0 = false;  ///< when it gave up

    bool held = false, stopping = false;
    int generation = 0, launched_in = -1, attempt = -1, stops = 0;
    std::map<int, NodeAssignment> spawned;
    std::map<ProcId, int> ranks;  ///< those that live, each with a number that no other process has
    std::optional<std::uint32_t> revoked;
};

class Job {
public:
    Job(unsigned seed, int launchers);
    /// A job without faults of its own, a tenth of whose launchers are struck at once.
    Job(int launchers, const HubOptions& spec, Fault::Kind loss);
    /// A job whose only fault strikes one launcher, and lasts for as long as it takes to give that up.
    Job(int launchers, const HubOptions& spec, Fault::Kind loss, int victim);

    /// Runs until every launcher has exited. Returns the first promise that was broken, or "".
    std::string run();

    std::optional<int> code() const { return code_; }
    /// What has happened in it, such as "a spare ran".
    const std::set<std::string>& features() const { return features_; }
    /// The kinds of fault that cost a launcher its place in a job that then restarted and succeeded.
    std::set<Fault::Kind> outlived() const;
    /// The time that launcher 0 has spent in its Membership since the first fault.
    Clock::duration leaders_time() const { return leaders_time_; }
    /// Prints what happens.
    bool verbose = false;

private:
    using Step = std::function<void()>;
    using Call = std::function<Membership::Effects(Membership&)>;
    int pick(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
    Duration up_to(Duration most) { return Duration(pick(static_cast<int>(most.count()) + 1)); }
    void choose_rules();
    void choose_mild_faults();
    void choose_faults();
    void add(const Fault& fault);
    void strike(const Fault& fault);
    int add_launcher(int node_rank, Duration delay);
    void at(Time time, int index, Step step);
    std::optional<Time> paused_until(int index) const;
    void log(int index, const std::string& text) const;
    void check_attempts();
    void check_codes();
    void check_job_went_on();
    bool was_reachable_at_end(int index) const;

    // simulated_network.cpp
    /// When a packet gets through again; none if it does now.
    std::optional<Time> blocked(int from, int to) const;
    bool rejects(int a, int b) const;
    void transmit(const LinkPtr& link, int to_end, Step step);
    void input(int index, const net::Input& input);
    void carry_out(int index, const net::Dial& dial);
    void carry_out(int index, const net::Send& send);
    void carry_out(int index, const net::Abort& abort);
    void connect(const LinkPtr& link, int tries);
    void reset(const LinkPtr& link);
    void report_broken(const LinkPtr& link, int end);
    void hang_up(int index);

    // simulated_agent.cpp
    void begin(int index);
    void call(int index, const Call& call);
    void carry_out(int index, const Execute& execute);
    void carry_out(int index, const HoldRanks& hold);
    void carry_out(int index, const Detached& detached);
    void carry_out(int index, const Attached& attached);
    void carry_out(int index, const GaveUp& gave_up);
    void carry_out(int index, const Elected& elected);
    void carry_out(int index, const AllLeft& left);
    void carry_out(int index, const Say& say) { log(index, say.text); }
    void carry_out(int index, const Record& record);
    void carry_out(int index, const Hub::Prepare& prepare);
    void carry_out(int /*index*/, const CandidatesChanged& /*changed*/) {}
    void finish(int index, const Finish& finish);
    void leave(int index, int code);
    void terminate(int index);
    void send(int index, Event event);
    void offer(int index);
    void launch(int index, const Launch& launch);
    void get_ready(int index, const Launch& launch);
    void start_rank(int index, ProcId id);
    void end_rank(int index, ProcId id, int process, Reason reason);
    void stop(int index);

    std::mt19937 random_;
    HubOptions spec_;
    Duration timeout_ = 30s;
    int founders_;  // the rest join later
    std::deque<Launcher> launchers_;
    std::vector<Fault> faults_, spells_;  // all, and those that last a while
    bool mild_ = false;                   // no fault may cost a launcher its place
    bool at_scale_ = false;
    int attempts_ = 0, newest_attempt_ = 0, processes_ = 0, failure_odds_ = 0, latest_leader_ = 0;
    bool ranks_changed_ = false;
    bool had_outcome_ = false;  // a launcher has exited with the job's code, though no leader sent a Finish
    std::optional<Time> first_launch_, ended_at_;
    std::optional<Time> finish_sent_at_;  // it is before ended_at_ if the leader was cut off
    std::optional<int> code_;
    std::set<std::string> features_;
    Clock::duration leaders_time_{};

    Time now_ = Time(1h);
    std::multimap<Time, std::pair<int, Step>> agenda_;  // each step with the launcher that takes it, or -1
    std::string broken_;
};

}  // namespace simulator
