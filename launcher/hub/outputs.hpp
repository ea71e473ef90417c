// Queues the hub's outputs: orders for the launchers, messages for the user, and records for the report.
// Orders are sent in the sequence in which they were given, except that notifications for the ranks may be
// merged.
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
    /// Asks the hub's launcher to create an attempt's endpoints. If it cannot, it must send a StopRequest.
    struct Prepare {
        int attempt = 0;
        bool several_hosts = false;
    };
    /// Signals, under --failover, that Hub::state() has changed and must be replicated again.
    struct StateChanged {};
    using Output = std::variant<Send, Say, Record, Prepare, StateChanged>;

    HubOutputs(const LauncherTable& table, bool quiet) : table_(table), quiet_(quiet) {}

    void add(Output output) { outputs_.push_back(std::move(output)); }
    void say(std::string text) { add(Say{std::move(text)}); }
    void say_unless_quiet(const std::string& text) { say(quiet_ ? "" : text); }
    /// Prints a notice, unless the same text has been printed before.
    void notify(const Notice& notice);

    void send(std::vector<int> launchers, Order order);
    void broadcast(Order order) { send(table_.in_state(LauncherTable::State::present), std::move(order)); }
    /// Holds all orders back until send_launch() or send_stop().
    void await_launch() { behind_launch_.emplace(); }
    void send_launch(const Launch& launch);
    /// Broadcasts the stop order, and discards anything still queued for the attempt that is being stopped.
    void send_stop(const StopRanks& stop);

    /// Notifies the ranks. Broadcasting each rank's exit or death separately would take ranks x launchers
    /// messages. So notifications of finished ranks are merged for 20 ms, and those of dead ranks are merged
    /// until the batch ends.
    void tell(const TellRanks& tell, Time now);
    void tell(const RanksDied& died);
    void begin_batch() { in_batch_ = true; }
    void end_batch();

    void tick(Time now);
    std::optional<Time> deadline() const { return tell_finished_at_; }
    std::vector<Output> take() { return std::exchange(outputs_, {}); }

    bool state_changed = false;  ///< whether the state has changed since the last StateChanged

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
