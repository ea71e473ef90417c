// A whole job in one thread, with simulated time. The hub, and both ends' rules for giving a link up, are the
// real ones. Agents, ranks and the network are models, and a seed decides all that happens to them.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <random>

#include "hub/hub.hpp"
#include "link/liveness.hpp"
#include "link/messages.hpp"

namespace simulator {

using namespace rankrun::launcher;
using namespace std::chrono_literals;

/// What befalls a launcher. `cut_off` loses its network for a while, and `frozen` stands still with its
/// ranks.
enum class Fate { sound, slow, late, absent, killed, cut_off, frozen };

struct Launcher {
    Fate fate = Fate::sound;
    Time trouble_from, trouble_until;
    std::optional<int> exit_code;
    std::optional<int> told_code;  ///< by the hub

    // Its link, and the hub's end of it.
    std::optional<Lease> lease;
    std::deque<Stamped<Order>> orders;
    Time up_arrives, down_arrives;  ///< the latest message's, since TCP keeps their order
    bool linked = false, held = false;
    Silence silence;
    Ping latest;

    int generation = 0, attempt = -1;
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

private:
    using Step = std::function<void()>;
    int pick(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
    Duration up_to(Duration most) { return Duration(pick(static_cast<int>(most.count()) + 1)); }
    bool troubled(int index, Fate fate) const;
    void at(Time time, int index, Step step);
    void transmit(int index, bool up, Step step);
    void check_attempts();
    void check_codes();

    void feed(Hub::Input input);
    void carry_out(const Hub::Send& send);
    void hub_beat();
    void drop(int index, const char* why);

    void begin(int index);
    void tick(int index);
    void probe(int index);
    void review(int index);
    void leave(int index, int code);
    void send(int index, Event event);
    void obey(int index, const Stamped<Order>& order);
    void launch(int index, const Launch& launch);
    void get_ready(int index, const Launch& launch);
    void start_rank(int index, ProcId id);
    void end_rank(int index, ProcId id, int process, Reason reason);
    void stop(int index);

    std::mt19937 random_;
    JobSpec spec_;
    std::vector<Launcher> launchers_;
    std::optional<Hub> hub_;
    std::optional<Time> tick_at_;
    bool admitting_ = true;
    int attempts_ = 0, processes_ = 0, failure_odds_;

    Time now_;
    std::multimap<Time, std::pair<int, Step>> agenda_;  // each step with the launcher that takes it
    std::string broken_;
};

}  // namespace simulator
