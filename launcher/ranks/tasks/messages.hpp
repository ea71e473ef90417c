// What the tasks of a node and their shared agent tell each other. ranks/tasks/shim.hpp describes the
// arrangement. Change kLinkVersion (link/messages.hpp) whenever one of these types changes.
#pragma once

#include "job/options.hpp"
#include "job/orders.hpp"
#include "ranks/placer.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

constexpr std::size_t kLongestTaskMessage = std::size_t{64} << 20;

/// What a task says about itself when it joins its node's agent.
struct TaskHello {
    int id = 0;  ///< its number in the whole step
    App app;
    PlacementOptions placement;
    std::vector<Setting> environment;
    /// Variables that its rank gets, or lacks, whatever rankrun would set.
    std::vector<Setting> overrides;
    std::optional<StopRequest> error;  ///< if set, the task cannot run, and the next two fields are empty
    Program::Found program;
    std::string findings;       ///< from encode_findings()
    bool has_own_pids = false;  ///< it is in another pid namespace than the agent
    void fields(auto& io) {
        io(id, app, placement, environment, overrides, error, program, findings, has_own_pids);
    }
};

/// One end of the connection between a task and its agent.
struct TaskSockets {
    os::UniqueFd messages, descriptors;
};

/// A task as its agent knows it.
struct Task {
    TaskHello hello;
    TaskSockets sockets;
    os::UniqueFd out, err;
};

// From the agent to a task. The task also takes StopRanks.

/// The rank's stdout and stderr, and its PMI socket if it has one, are sent just before this message.
struct StartRank {
    int rank = 0, attempt = 0;
    Program::Found program;
    std::vector<Setting> environment;
    std::string cpus, numa;  ///< `cpus` is empty if the rank is not to be bound to any
    placement::MemoryPolicy memory = placement::MemoryPolicy::inherit;
    bool keeps_sigpipe_ignored = false, recovers = false;
    std::string private_folder, shared_memory_folder;
    void fields(auto& io) {
        io(rank, attempt, program, environment, cpus, numa, memory, keeps_sigpipe_ignored, recovers,
           private_folder, shared_memory_folder);
    }
};

/// Comes before the first StartRank, also to a task that is to run no rank.
struct AssignInput {
    bool is_elsewhere = false;  ///< see Launch::input_is_elsewhere
    void fields(auto& io) { io(is_elsewhere); }
};

struct SignalRank {
    int signal = 0;
    bool is_for_job = false;  ///< the launcher got the signal; otherwise it is meant for this rank alone
    void fields(auto& io) { io(signal, is_for_job); }
};

struct HoldRank {
    bool held = false;
    void fields(auto& io) { io(held); }
};

struct FailRank {};
struct HurryStop {};
/// The task has GPUs that the agent does not, so it must check their health itself.
struct WatchGpus {};

struct ExitTask {
    int code = 0;
    void fields(auto& io) { io(code); }
};

using TaskOrder = std::variant<StartRank, AssignInput, SignalRank, HoldRank, FailRank, StopRanks, HurryStop,
                               WatchGpus, ExitTask>;

// From a task to the agent. A task also sends Notice, and StopRequest for an error.

struct RankRuns {
    int pid = 0;
    void fields(auto& io) { io(pid); }
};

struct RankChanged {
    RankSign sign = RankSign::stopped;
    void fields(auto& io) { io(sign); }
};

struct RankExited {
    RankEnded ended;
    bool by_order = false;  ///< the agent had told the task to stop it
    void fields(auto& io) { io(ended, by_order); }
};

/// The answer to StopRanks.
struct TaskIdle {};

struct TaskSignalled {
    int signal = 0;  ///< a stop signal
    bool by_slurm = false;
    void fields(auto& io) { io(signal, by_slurm); }
};

struct GpuNews {
    std::string health;  ///< from encode_health()
    void fields(auto& io) { io(health); }
};

using TaskEvent =
    std::variant<RankRuns, RankChanged, RankExited, TaskIdle, TaskSignalled, GpuNews, Notice, StopRequest>;

std::vector<Setting> settings_of(const os::Environment& environment);
/// Sets each variable that has a value, and erases the others.
void apply_settings(const std::vector<Setting>& settings, os::Environment& environment);
os::Environment environment_of(const std::vector<Setting>& settings);

std::string encode_findings(Placer::Findings findings);
Placer::Findings decode_findings(std::string_view bytes);
std::string encode_health(Placer::Health health);
Placer::Health decode_health(std::string_view bytes);

}  // namespace rankrun::launcher
