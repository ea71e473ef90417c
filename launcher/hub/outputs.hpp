// What the hub puts out: orders for the launchers, messages for the user, and lines for the report. Orders
// leave in the order in which they were given, except that news for the ranks may be merged.
#pragma once

#include <set>
#include <utility>

#include "hub/launcher_table.hpp"
#include "hub/policy.hpp"
#include "job/record.hpp"

namespace rankrun::launcher {

class HubOutputs {
public:
    struct Send {
        std::vector<int> launchers;
        Stamped<Order> order;
    };
    /// Asks for an attempt's endpoints. If they cannot be made, a StopRequest must follow.
    struct Prepare {
        int attempt = 0;
        bool several_hosts = false;
    };
    /// Under --failover, Hub::state() must be replicated again.
    struct StateChanged {};
    using Output = std::variant<Send, Say, Record, Prepare, StateChanged>;

    HubOutputs(const LauncherTable& table, bool quiet) : table_(table), quiet_(quiet) {}

    void add(Output output) { outputs_.push_back(std::move(output)); }
    void say(std::string text) { add(Say{std::move(text)}); }
    void say_unless_quiet(const std::string& text) { say(quiet_ ? "" : text); }
    /// Says a notice only the first time that it comes.
    void notify(const Notice& notice);

    void send(std::vector<int> launchers, Order order);
    void broadcast(Order order) { send(table_.in_state(LauncherTable::State::present), std::move(order)); }
    /// Holds all orders back until send_launch() or send_stop().
    void await_launch() { behind_launch_.emplace(); }
    void send_launch(const Launch& launch);
    /// Drops whatever waits for the attempt that is being stopped.
    void send_stop(const StopRanks& stop);

    /// One message for each rank that ends or dies would make ranks x launchers messages. So news of finished
    /// ranks is merged for 20 ms, and news of dead ranks for as long as a batch lasts.
    void tell(const TellRanks& tell, Time now);
    void tell(const RanksDied& died);
    void begin_batch() { in_batch_ = true; }
    void end_batch();

    void tick(Time now);
    std::optional<Time> deadline() const { return tell_finished_at_; }
    std::vector<Output> take() { return std::exchange(outputs_, {}); }

    bool state_changed = false;  ///< since the last StateChanged

private:
    void flush_batch();

    const LauncherTable& table_;
    bool quiet_, in_batch_ = false;
    std::vector<Output> outputs_;
    std::set<std::string> notices_;
    std::optional<std::vector<Send>> behind_launch_;
    std::optional<control::Revoke> revoke_;
    RanksDied died_;
    control::Finished finished_;
    std::optional<Time> tell_finished_at_;
};

}  // namespace rankrun::launcher
