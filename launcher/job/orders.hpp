// What the hub tells agents to do. Change kLinkVersion with any of these.
#pragma once

#include "job/events.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

/// How an attempt's ranks find each other. Each attempt gets its own, so that nothing of the one before is
/// believed.
struct Endpoints {
    std::string pmix_namespace;
    std::string master_host;
    std::uint16_t master_port = 0, store_port = 0;
    std::string store_token;
    std::string rrun_dir, ranks_dir;  ///< empty where no folder is shared
    std::uint16_t free_port = 0;      ///< for {port}
    void fields(auto& io) {
        io(pmix_namespace, master_host, master_port, store_port, store_token, rrun_dir, ranks_dir, free_port);
    }
};

/// The ranks that the command line asks for start at once. A spawned job's wait for StartJob, and its Launch
/// also goes to the launchers that run none of them.
struct Launch {
    Layout layout;
    int job = 0, attempt = 0, max_restarts = 0;
    std::string job_id;
    Endpoints endpoints;
    bool recovers = false, restarts = false, goes_on = false;  ///< under shrink or respawn; restart; continue
    Duration recovery_limit{0};
    PeerNetworks networks;
    SpawnJob spawned;  ///< empty for job 0, whose apps every launcher knows
    ProcId parent;
    bool replaces = false;  ///< to a spare, in the midst of an attempt: its ranks stand in for lost ones
    bool respawns = false;  ///< under respawn

    /// What PMI calls a job.
    std::string pmi_name(int number) const {
        return "rankrun-" + job_id + '-' + std::to_string(attempt) +
               (number == 0 ? "" : '-' + std::to_string(number));
    }
    void fields(auto& io) {
        io(layout, job, attempt, max_restarts, job_id, endpoints, recovers, restarts, goes_on, recovery_limit,
           networks, spawned, parent, replaces, respawns);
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

/// Under --on-failure continue.
struct RanksDied {
    std::vector<ProcId> ranks;
    void fields(auto& io) { io(ranks); }
};

struct Respawn {
    int rank = 0;
    void fields(auto& io) { io(rank); }
};

/// The rank is hung: kill it, and report that as its end.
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
    int signal = 0;         ///< 0: they have ended, or have been signalled by Slurm
    int save_signal = 0;    ///< sent first, with a grace period of its own
    bool patient = false;   ///< they are ending by themselves, and get that period without a signal
    bool restarts = false;  ///< so their GPUs' memory is waited for
    void fields(auto& io) { io(signal, save_signal, patient, restarts); }
};

struct Finish {
    int code = 0;
    std::string summary;
    bool job_goes_on = false;  ///< only this launcher leaves
    void fields(auto& io) { io(code, summary, job_goes_on); }
};

/// Run the --node-check.
struct CheckNode {
    int attempt = 0;
    void fields(auto& io) { io(attempt); }
};

struct QueryOrder {
    int asker = 0;  ///< a launcher, or -1 for the hub itself
    std::uint64_t id = 0;
    Query query;
    void fields(auto& io) { io(asker, id, query); }
};

using Order =
    std::variant<Launch, Respawn, KillRank, TellRanks, StopRanks, Finish, Fence, ModexRequest, ModexReply,
                 Answer, StartJob, JobOver, RanksDied, QueryOrder, QueryReply, PortOpen, CheckNode>;

}  // namespace rankrun::launcher
