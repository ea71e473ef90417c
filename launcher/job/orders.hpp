// Orders: the messages in which the hub tells agents what to do. Change kLinkVersion (link/messages.hpp)
// whenever one of these types changes.
#pragma once

#include "job/events.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

/// The names, ports and folders through which an attempt's ranks find each other. Each attempt gets new ones,
/// so that its ranks never pick up stale data from the previous attempt.
struct Endpoints {
    std::string pmix_namespace;
    std::string master_host;
    std::uint16_t master_port = 0, store_port = 0;
    std::string store_token;
    std::string rrun_dir, ranks_dir;  ///< empty if no folder is shared
    std::uint16_t free_port = 0;      ///< the value of {port}
    void fields(auto& io) {
        io(pmix_namespace, master_host, master_port, store_port, store_token, rrun_dir, ranks_dir, free_port);
    }
};

/// Launches a job. The ranks of job 0, which the command line asks for, start at once. The ranks of a spawned
/// job wait for StartJob, and its Launch also goes to the launchers that run none of them.
struct Launch {
    Layout layout;
    int job = 0, attempt = 0, max_restarts = 0;
    std::string job_id;
    Endpoints endpoints;
    /// The failure policy: `recovers` for shrink or respawn, `restarts` for restart, `goes_on` for continue.
    bool recovers = false, restarts = false, goes_on = false;
    Duration recovery_limit{0};
    PeerNetworks networks;
    SpawnJob spawned;  ///< empty for job 0, whose apps every launcher already knows
    ProcId parent;
    bool replaces = false;  ///< sent to a spare in the middle of an attempt: its ranks replace lost ones
    bool respawns = false;  ///< the failure policy is respawn
    /// srun gives rank 0 no input, so any that reaches another task was meant for that task's rank.
    bool input_is_elsewhere = false;

    /// Returns the name that PMI uses for job `number` of this attempt.
    std::string pmi_name(int number) const {
        return "rankrun-" + job_id + '-' + std::to_string(attempt) +
               (number == 0 ? "" : '-' + std::to_string(number));
    }
    void fields(auto& io) {
        io(layout, job, attempt, max_restarts, job_id, endpoints, recovers, restarts, goes_on, recovery_limit,
           networks, spawned, parent, replaces, respawns, input_is_elsewhere);
    }
};

struct StartJob {
    int job = 0;
    void fields(auto& io) { io(job); }
};

/// A spawned job has no rank left, or could not be started.
struct JobOver {
    int job = 0;
    void fields(auto& io) { io(job); }
};

/// Announces ranks that have died, under --on-failure continue.
struct RanksDied {
    std::vector<ProcId> ranks;
    void fields(auto& io) { io(ranks); }
};

struct Respawn {
    int rank = 0;
    void fields(auto& io) { io(rank); }
};

/// Kills a rank that is hung. The agent reports the hang as the cause of the rank's end.
struct KillRank {
    int rank = 0;
    std::string what;
    int job = 0;
    void fields(auto& io) { io(rank, what, job); }
};

struct TellRanks {
    control::ToRank message;
    void fields(auto& io) { io(message); }
};

struct StopRanks {
    int signal = 0;       ///< 0 if the ranks have ended, or Slurm has signalled them
    int save_signal = 0;  ///< sent before `signal`, with a grace period of its own
    /// The ranks are ending by themselves, so they get that grace period without a signal.
    bool patient = false;
    bool restarts = false;  ///< a restart follows, so the agent waits until the ranks' GPU memory is free
    /// The hub is leaving a job of independent ranks. They are not stopped: each launcher goes on by itself.
    bool disbands = false;
    /// The other ranks may need the services to save their work, so those get no signal before StopServices.
    bool services_wait = false;
    void fields(auto& io) { io(signal, save_signal, patient, restarts, disbands, services_wait); }
};

/// Only services still run in the whole job, so they may be stopped now.
struct StopServices {};

/// Has the ranks of a new attempt get a warning signal that came during the restart.
struct PassWarning {
    int signal = 0;
    void fields(auto& io) { io(signal); }
};

struct Finish {
    int code = 0;
    std::string summary;
    bool job_goes_on = false;  ///< only the receiving launcher exits
    void fields(auto& io) { io(code, summary, job_goes_on); }
};

/// Tells an agent to run the --node-check command.
struct CheckNode {
    int attempt = 0;
    void fields(auto& io) { io(attempt); }
};

/// The other ranks outlive this failed one, so its task may exit.
struct ReleaseTask {
    int rank = 0;
    void fields(auto& io) { io(rank); }
};

struct QueryOrder {
    int asker = 0;  ///< the launcher that asked, or -1 for the hub itself
    std::uint64_t id = 0;
    Query query;
    void fields(auto& io) { io(asker, id, query); }
};

using Order = std::variant<Launch, Respawn, KillRank, TellRanks, StopRanks, Finish, Fence, ModexRequest,
                           ModexReply, Answer, StartJob, JobOver, RanksDied, QueryOrder, QueryReply, PortOpen,
                           CheckNode, ReleaseTask, Imports, StopServices, PassWarning>;

}  // namespace rankrun::launcher
