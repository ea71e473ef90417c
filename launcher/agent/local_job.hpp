// One job's ranks on this launcher: their plan, their variables, and the servers that they talk to. Every
// launcher has a LocalJob for every job, so a LocalJob may have no ranks.
#pragma once

#include "agent/parts.hpp"
#include "job/world.hpp"
#include "link/addresses.hpp"
#include "link/ports.hpp"
#include "ranks/port_watch.hpp"
#include "ranks/rank_arguments.hpp"
#include "ranks/torch_store.hpp"
#include "serve/servers.hpp"

namespace rankrun::launcher {

class LocalJob {
public:
    /// `running` holds the plans of the ranks that this launcher already runs for other jobs.
    LocalJob(AgentParts& parts, Launch launch, const std::vector<const placement::RankPlan*>& running);
    LocalJob(const LocalJob&) = delete;
    LocalJob& operator=(const LocalJob&) = delete;
    ~LocalJob();

    const Launch& launch() const { return launch_; }
    const NodeAssignment& node() const { return node_; }

    /// For a spawned job: looks up its programs, and sends the result to the hub as JobReady.
    void get_ready();
    /// Opens the ranks' output files, and then queues the ranks to be started.
    void start();
    /// Under the respawn policy: reserves GPUs for a failed rank's replacement, or sets `failed.lacks_gpu` if
    /// there are none.
    void reserve_gpu(RankEnded& failed);
    void respawn(int rank);
    /// Prevents any more ranks from starting.
    void halt();
    void on_port_open();
    /// If this launcher is a spare, prepares it for ranks like those of the first node.
    void keep_warm(const std::string& log);
    void tell(const TellRanks& tell) {
        if (servers_) servers_->tell(tell.message);
    }

    RankStarter::RankSetup setup_for(int rank);
    /// Has the rank's task start it. Returns false if no task stands for the rank.
    bool start_in_task(int rank, const RankStarter::RankSetup& setup);
    void on_running(int rank, pid_t pid);
    /// Marks a rank as ended, and adds what this job knows about it to `ended`.
    void retire(RankEnded& ended);
    /// Returns the plans of the local ranks, keyed by rank.
    std::map<int, const placement::RankPlan*> plans(bool only_running) const;
    void list_ranks(std::vector<LocalRank>& ranks) const;

private:
    /// Returns the index in `commands_` of the rank's command. If tasks fork the ranks, it is also the
    /// task's.
    std::size_t command_of(int rank) const {
        return by_tasks() ? tasks_.at(index_of(rank)) : app_of(apps_, rank);
    }
    bool by_tasks() const { return launch_.job == 0 && parts_.tasks != nullptr; }
    Networks usable_networks() const;
    os::Environment shared_environment(std::size_t command, const Networks& networks);
    void close_store_if_unused();
    void show_plan() const;
    void queue_ranks(bool awaiting_port);
    void queue(const std::vector<int>& ranks);
    RankArguments arguments_of(int rank) const {
        return {setup_.spec.program,
                world_.launch_for(rank),
                world_.node_for(rank),
                rank,
                plan_.ranks.at(index_of(rank)),
                world_.launch().layout.ranks};
    }
    const Program& program_of(int rank) const;
    RankFiles::Wanted wanted_files() const;
    std::array<Route, 2> routes_for(int rank) const;
    std::string ordinal_hint(int rank) const;
    std::string error_file(int rank) const;
    std::uint16_t open_pmix(ProcId client, int version);
    void require_descriptors(int sockets_per_rank) const;
    void warn(const std::vector<std::string>& warnings) const;
    bool is_debugged(int rank) const { return launch_.job == 0 && rank == setup_.spec.program.debug_rank; }
    std::size_t index_of(int rank) const { return static_cast<std::size_t>(node_.index_of(rank)); }

    AgentParts& parts_;
    const Setup& setup_;
    const Launch launch_;
    const NodeAssignment node_;
    const std::vector<App>&apps_, &commands_;
    const World world_{apps_, launch_, node_};
    const int other_ranks_;  // how many ranks of other jobs were running here at the launch
    placement::Plan plan_;
    std::vector<bool> ended_;
    std::vector<std::size_t> tasks_;  // the task of each local rank, if by_tasks()
    std::set<int> respawned_;
    std::optional<Servers> servers_;
    std::optional<ReservedPort> nccl_port_;
    // users_, shared_ and programs_ are indexed like commands_.
    /// users_ holds the user's variables, and shared_ holds those plus the servers' addresses.
    std::vector<os::Environment> users_, shared_;
    std::map<std::size_t, Program> programs_;  // only for the apps that run here
    std::map<int, Program> own_programs_;      // by rank, under --wrap and --expand
    std::optional<PortWatch> port_watch_;
    std::optional<TorchStore> store_;
    bool files_open_ = false, port_open_ = false;
    os::UniqueFd terminal_;
    // Shared with background work, which may outlive this object.
    std::shared_ptr<bool> halted_ = std::make_shared<bool>(false);
};

}  // namespace rankrun::launcher
