// The job's one authority, inside node 0's agent. It lays the ranks out, completes fences, feeds the policy
// and carries out its actions, prints what happened and writes the report. A job on one host has a hub too.
#pragma once

#include <set>

#include "agent/setup.hpp"
#include "hub/fences.hpp"
#include "hub/policy.hpp"
#include "hub/report.hpp"
#include "link/addresses.hpp"
#include "link/hub_links.hpp"
#include "slurm/status_file.hpp"

namespace rankrun::launcher {

class Hub {
public:
    struct Handlers {
        std::function<void(ToAgent)> to_own_agent;
        std::function<void(std::string_view)> say;
    };

    Hub(EventLoop& loop, Setup& setup, Handlers handlers);

    void open_report();
    /// While the job is suspended, its time stands still.
    void suspend(bool suspended);
    void receive(int launcher, ToHub message);
    /// Calls `done` once the other launchers have left.
    void when_alone(Callback done);
    /// Writes the last event, and says how the job ended. A failed write turns the code into an error. Under
    /// rankrun's own srun, the verdict has not been said yet.
    JobStatus record_end(int code);

private:
    struct Node {
        enum class State { awaited, present, lost } state = State::awaited;
        std::string host;
        std::optional<Offer> offer;
        bool idle = false;
    };

    void on(int launcher, const Arrival& arrival);
    void on(int launcher, const Offer& offer);
    void on(int launcher, const RankStarted& started);
    void on(int launcher, const RankEnded& ended);
    void on(int launcher, const StopRequest& request);
    void on(int launcher, const Fence& share);
    void on(int launcher, const ModexRequest& request);
    void on(int launcher, const ModexReply& reply);
    void on(int launcher, const Notice& notice);
    void on(int launcher, const GpuChanged& change);
    void on(int launcher, const Idle& idle);
    void on(int /*launcher*/, const Ping& /*ping*/) {}
    void on(int /*launcher*/, const Policy::Input& input) { decide(input); }

    void act(const Failure& failure);
    void act(const Say& say);
    void act(const TellRanks& tell);
    void act(const Respawn& respawn) { send_to_owner(respawn.rank, respawn); }
    void act(const KillRank& kill) { send_to_owner(kill.rank, kill); }
    void act(const StopRanks& stop);
    void act(const Relaunch& relaunch);
    void act(const Finish& finish);

    void decide(const Policy::Input& input);
    Clock::time_point job_time() const;
    void release_held();
    void launch(const std::vector<Offer>& offers, std::optional<int> total);
    void provide_for_ranks();
    void lose(int launcher, const std::string& why);
    void give_up_on_awaited();
    void check_idle();
    void record(const char* event, Report::Fields fields);
    void send(int launcher, const ToAgent& message);
    void send_to_owner(int rank, const ToAgent& message);
    void broadcast(const ToAgent& message);
    Node& node(int launcher) { return nodes_.at(static_cast<std::size_t>(launcher)); }

    EventLoop& loop_;
    Setup& setup_;
    Handlers handlers_;
    Policy policy_;
    Report report_;
    std::optional<HubLinks> links_;
    std::vector<Node> nodes_;

    Launch launch_;
    std::vector<ReservedPort> ports_;
    Fences fences_;
    std::optional<StopRanks> stopping_;
    // Told in batches, or a large job's end would take ranks x launchers messages.
    control::Finished finished_;
    std::vector<Policy::Input> held_;  // while hold_timer_ runs
    std::set<std::string> notices_;
    std::string summary_;
    JobStatus status_;
    std::optional<Clock::time_point> suspended_at_;
    Clock::duration time_suspended_{};
    Timer policy_timer_, arrival_timer_, finished_timer_, hold_timer_;
};

}  // namespace rankrun::launcher
