// A whole job in one thread, with simulated time. The hub, both ends' rules for giving a link up, the
// majority and the succession are the real ones. Agents, ranks and the network are models, and a seed decides
// all that happens to them.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>

#include "hub/hub.hpp"
#include "link/liveness.hpp"
#include "link/majority.hpp"
#include "link/messages.hpp"
#include "link/succession.hpp"

namespace simulator {

using namespace rankrun::launcher;
using namespace std::chrono_literals;

/// What befalls a launcher. `cut_off` loses its network for a while, and `frozen` stands still with its
/// ranks.
enum class Fate { sound, slow, late, absent, killed, cut_off, frozen };

/// Its ends are places in Job::launchers().
struct Link {
    int agent = 0, hub = 0;
    int number = kNoLauncher;       ///< the agent's, at the hub
    Time up_arrives, down_arrives;  ///< the latest message's, since TCP keeps their order
    bool at_agent = true, at_hub = false;
    Silence silence;
    Ping latest;
};
using LinkPtr = std::shared_ptr<Link>;

/// As HubHost and HubLinks.
struct Office {
    std::optional<Hub> hub;
    std::optional<Majority> majority;
    std::optional<Legacy> inheritance;
    std::map<int, LinkPtr> links;  ///< of all that have ever come
    int numbers = 0, voters = 0;
    std::deque<Hub::Input> waiting;
    std::optional<Time> tick_at, review_at, doubts_since;
    bool admitting = true, needs_backing = false;
};

struct Launcher {
    Fate fate = Fate::sound;
    Time trouble_from, trouble_until;
    bool far_side = false;  ///< of the partition
    int number = kNoLauncher;
    std::optional<int> exit_code;
    std::optional<int> told_code;  ///< by a hub
    int told_by = 0;

    std::optional<Office> office;
    LinkPtr link;
    std::optional<Lease> lease;
    std::int64_t told = 0;
    std::deque<Stamped<Order>> orders;
    Succession succession;
    bool held = false;

    int generation = 0, launched_in = -1, attempt = -1, attempts_hub = 0, stops = 0;
    std::map<int, Seat> spawned;
    std::map<ProcId, int> ranks;  ///< those that live, each with a number that no other process has
    bool stopping = false;
    std::optional<std::uint32_t> revoked;
};

class Job {
public:
    static constexpr Duration kBeat = 1s;

    Job(unsigned seed, int launchers);
    /// Runs until every launcher has exited. Returns the first promise that was broken, or "".
    std::string run();

    const std::vector<Launcher>& launchers() const { return launchers_; }
    int attempts() const { return attempts_; }
    /// What has happened in it, such as "a spare ran".
    const std::set<std::string>& features() const { return features_; }

private:
    using Step = std::function<void()>;
    int pick(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
    Duration up_to(Duration most) { return Duration(pick(static_cast<int>(most.count()) + 1)); }
    void choose_rules();
    void choose_fate(int index);
    bool troubled(int index, Fate fate) const;
    /// When the way between them is open again; none if it is now.
    std::optional<Time> blocked(int a, int b) const;
    void at(Time time, int index, Step step);
    void transmit(const LinkPtr& link, bool up, Step step);
    void check_attempts();
    void check_codes();
    void check_majority_went_on();

    // simulated_hub.cpp
    void open_office(int index, std::optional<Legacy> inheritance);
    bool is_backed(int index);
    void feed(int index, Hub::Input input);
    void review_backing(int index);
    void handle(int index, Hub::Input input);
    void carry_out(int index, const Hub::Send& send);
    void tell(const LinkPtr& link, const Stamped<Order>& order);
    void admit(const LinkPtr& link, int number, Time accepted);
    void hear(const LinkPtr& link, const Ping& ping);
    Ping answer_to(int index, const Ping& ping);
    void hub_beat(int index);
    void drop(const LinkPtr& link, bool closed);

    // simulated_agent.cpp
    void begin(int index);
    void dial(int index, int hub, int ticks_left);
    void link_up(int index, int hub);
    void tick(const LinkPtr& link);
    void probe(const LinkPtr& link);
    void confirm(const LinkPtr& link, const Ping& ping, bool on_link);
    void review(int index);
    void lose_hub(int index, bool exited);
    void close_link(int index);
    void leave(int index, int code);
    void send(int index, Event event);
    void offer(int index);
    void obey(int index, int hub, const Stamped<Order>& order);
    void launch(int index, const Launch& launch);
    void get_ready(int index, const Launch& launch);
    void start_rank(int index, ProcId id);
    void end_rank(int index, ProcId id, int process, Reason reason);
    void stop(int index);

    std::mt19937 random_;
    JobSpec spec_;
    int founders_;  // the rest join later
    std::vector<Launcher> launchers_;
    Time partition_from_, partition_until_;
    int attempts_ = 0, processes_ = 0, failure_odds_, latest_hub_ = 0;
    std::set<std::string> features_;

    Time now_ = Time(1h);
    std::multimap<Time, std::pair<int, Step>> agenda_;  // each step with the launcher that takes it
    std::string broken_;
};

}  // namespace simulator
