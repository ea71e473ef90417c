// One launcher's place in a job. The start method fills it in, so the rest of the launcher need not know how
// it was started.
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

/// The batch job that a launcher runs in. Outside one, the values are empty and the functions do nothing.
struct Scheduler {
    std::string job_id, step, node;
    std::string submit_address;  ///< of the host that started this launcher
    int requeues = 0;
    std::vector<std::string> hidden_gpu_warnings;  ///< to give if the node's other GPUs are hidden

    std::function<std::string()> version = [] { return ""; };
    /// Takes the number of GPUs that the driver shows. Returns the CUDA_VISIBLE_DEVICES that keeps to those
    /// which this launcher may use, or nothing if it may use all.
    std::function<std::optional<std::string>(int seen)> allowed_gpus = [](int) { return std::nullopt; };
    /// The scheduler's variables describe the launcher, and programs expect them to describe the ranks. The
    /// first function rewrites those that a launcher's ranks share, and the second sets one rank's own.
    std::function<void(os::Environment&, const Layout&, const NodeAssignment&, const App&, int cpus_per_rank)>
        describe_node;
    std::function<void(os::Environment&, int rank, int local_rank, int ranks)> describe_rank;

    std::string step_name() const { return job_id + '.' + step; }
};

struct Role {
    int launcher = 0, launchers = 1;  ///< one that joins late is kNoLauncher until the hub gives it a number
    bool open = false;                ///< more launchers may join
    bool has_own_console = false;  ///< the user started it by hand, and does not see node 0's messages there
    bool is_remote = false;        ///< srun or ssh carries its streams and signals
    bool has_starter = false;      ///< a rankrun started that srun or ssh
    bool has_relay = false;        ///< it was started through ssh, and a relay reads its output
    bool forks = true;             ///< its ranks; in passthrough it becomes its one rank instead
    int default_ranks = 0;         ///< how many to run if no option says; 0 for one per GPU
    int tasks = 0;                 ///< the scheduler's tasks that its ranks stand for; 0 for none
    int asked_cpus = 0;     ///< what the scheduler was asked to give its ranks together; 0 if it was not
    std::string listed_as;  ///< its host's name in the job's list, if that is known
    std::vector<std::string> warnings;
    Scheduler scheduler;

    bool has_links() const { return launchers > 1 || open; }
};

// How a job ended, as node 0 tells whoever started the launchers.

struct JobStatus {
    int code = 0;
    bool lost_a_launcher = false;
    bool out_of_memory = false;     ///< srun then fails, even if the job recovered
    std::int64_t input_bytes = -1;  ///< how much of stdin was read; negative if unknown
    std::string verdict;            ///< to be said after all of srun's words
    std::string unlinked;           ///< set by a launcher that never reached node 0: why it did not
    void fields(auto& io) { io(code, lost_a_launcher, out_of_memory, input_bytes, verdict, unlinked); }
};

}  // namespace rankrun::launcher
