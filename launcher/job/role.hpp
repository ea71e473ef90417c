// One launcher's role in a job. The start method fills it in, so that the rest of the launcher does not need
// to know how it was started.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "job/app.hpp"
#include "job/layout.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

constexpr int kNoLauncher = -1;

/// The batch job that a launcher runs in. Outside a batch job, the values are empty and the functions have no
/// effect.
struct Scheduler {
    std::string job_id, step, node;
    std::string submit_address;  ///< the address of the host that started this launcher
    int requeues = 0;
    std::vector<std::string> hidden_gpu_warnings;  ///< warnings to print if the node's other GPUs are hidden

    std::function<bool(std::string_view name)> sets_variable = [](std::string_view) { return false; };
    std::function<std::string()> version = [] { return ""; };
    /// Takes the number of GPUs that the driver shows. Returns a value of CUDA_VISIBLE_DEVICES that selects
    /// the GPUs which this launcher may use, or nothing if it may use all of them.
    std::function<std::optional<std::string>(int seen)> allowed_gpus = [](int) { return std::nullopt; };
    /// The scheduler's variables describe the launcher, but programs expect them to describe the ranks.
    /// describe_node rewrites the variables that all of a launcher's ranks share, and describe_rank sets
    /// those of one rank.
    std::function<void(os::Environment&, const Layout&, const NodeAssignment&, const App&, int cpus_per_rank)>
        describe_node;
    std::function<void(os::Environment&, int rank, int local_rank, int ranks)> describe_rank;

    std::vector<std::string> rank_variables;  ///< those of the scheduler's that tell one rank from another

    std::string step_name() const { return job_id + '.' + step; }
};

struct Role {
    /// A launcher that joins a running job is kNoLauncher until the hub gives it a number.
    int launcher = 0, launchers = 1;
    bool open = false;  ///< more launchers may join
    /// The user started this launcher by hand, and does not see node 0's messages on its console.
    bool has_own_console = false;
    bool is_remote = false;    ///< srun or ssh carries this launcher's streams and signals
    bool has_starter = false;  ///< that srun or ssh was started by another rankrun, the starter
    bool has_relay = false;    ///< this launcher was started through ssh, and a relay reads its output
    /// The launcher forks its ranks; in passthrough mode it becomes its only rank instead.
    bool forks = true;
    bool lacks_input = false;  ///< see Offer::lacks_input
    int default_ranks = 0;     ///< how many ranks to run if no option gives a number; 0 for one per GPU
    int tasks = 0;          ///< how many of the scheduler's tasks this launcher's ranks stand for; 0 for none
    int asked_cpus = 0;     ///< the CPUs requested from the scheduler for all of these ranks; 0 if none were
    std::string listed_as;  ///< this host's name in the job's host list, if known
    std::vector<std::string> warnings;
    Scheduler scheduler;

    bool has_links() const { return launchers > 1 || open; }
};

/// How a job ended. Node 0 reports this to whoever started the launchers.
struct JobStatus {
    int code = 0;
    bool lost_a_launcher = false;
    bool out_of_memory = false;     ///< if set, srun exits with a failure even if the job recovered
    std::int64_t input_bytes = -1;  ///< how much of stdin was read; negative if unknown
    /// The message on why the job failed, to be printed after all of srun's own messages.
    std::string verdict;
    std::string unlinked;  ///< set by a launcher that never reached node 0, to the reason why
    /// The leader has made this status, and has run --notify for the job's end.
    bool is_leaders = false;
    bool is_followers = false;  ///< a launcher that was started by hand has had the job's end from its leader
    /// The nodes that were dropped or lost, or have an unhealthy GPU. Only set under --requeue-on.
    std::vector<std::string> bad_nodes;
    void fields(auto& io) {
        io(code, lost_a_launcher, out_of_memory, input_bytes, verdict, unlinked, is_leaders, is_followers,
           bad_nodes);
    }
};

}  // namespace rankrun::launcher
