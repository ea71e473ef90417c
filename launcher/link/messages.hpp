// What agents and the hub say to each other. Node 0's agent uses the same messages, with no socket between.
//
// Each link keeps its order, and the hub starts a new attempt only after every agent has said Idle, so no
// message needs to name its attempt. Launchers must be of one version: change kLinkVersion with any message.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "exit_codes.hpp"
#include "wire/control.hpp"

namespace rankrun::launcher {

constexpr const char* kLinkService = "rankrun launcher";
constexpr const char* kLinkVersion = RANKRUN_VERSION " (link 2)";
constexpr std::size_t kLinkFrameLimit = std::size_t{512} << 20;

/// A launcher's ranks, and its share of its host.
struct Seat {
    int launcher = 0;
    std::string host, slurm_node;
    int node_rank = 0;  ///< its host's number
    int first_rank = 0, ranks = 0;
    int first_local = 0, local_ranks = 0;
    int gpu_first = 0, gpu_total = 0;    ///< among the host's ranks that split the same GPUs
    int core_first = 0, core_total = 0;  ///< and the same cores
    std::vector<std::string> core_near;  ///< the CPUs near each of the latter, if their GPUs differ
    std::vector<std::string> gpu_cpus;   ///< the CPUs allowed to each of the former, if those differ

    bool holds(int rank) const { return rank >= first_rank && rank - first_rank < ranks; }
    void fields(auto& io) {
        io(launcher, host, slurm_node, node_rank, first_rank, ranks, first_local, local_ranks, gpu_first,
           gpu_total, core_first, core_total, core_near, gpu_cpus);
    }
};

struct Layout {
    int ranks = 0, hosts = 0;
    std::vector<Seat> seats;  ///< in rank order
    void fields(auto& io) { io(ranks, hosts, seats); }
};

struct Interface {
    std::string name, address, network;
    bool running = false;       ///< it has a carrier
    bool inner_bridge = false;  ///< a bridge that no wire leads out of
    bool operator==(const Interface&) const = default;
    void fields(auto& io) { io(name, address, network, running, inner_bridge); }
};

struct PeerNetworks {
    std::vector<std::vector<Interface>> samples;  ///< of two hosts, so that every host has another's
    std::vector<std::string> shared_addresses;    ///< those that several hosts have
    void fields(auto& io) { io(samples, shared_addresses); }
};

enum class Reason : std::uint8_t { none, exit, signal, abort, hang, gpu, node };
enum class Protocol : std::uint8_t { pmix, pmi1 };

// To the hub.

/// A link's first message.
struct Arrival {
    int launcher = 0;
    std::string host;
    void fields(auto& io) { io(launcher, host); }
};

struct Offer {
    int launcher = 0;
    std::string host, host_id;
    int wanted = 0;     ///< ranks; 0 for one per GPU slot
    int gpu_slots = 0;  ///< how many ranks could have GPUs of their own
    std::string gpu_set, core_set;
    std::vector<std::string> near;  ///< the CPUs near each slot
    int tasks = 0;                  ///< of the Slurm job: how many ranks to run if there is no GPU
    std::string slurm_node;
    std::string cpus;  ///< that it is confined to; empty if unknown
    std::vector<Interface> interfaces;
    void fields(auto& io) {
        io(launcher, host, host_id, wanted, gpu_slots, gpu_set, core_set, near, tasks, slurm_node, cpus,
           interfaces);
    }
};

struct RankStarted {
    int rank = 0, pid = 0;
    std::string gpus;
    void fields(auto& io) { io(rank, pid, gpus); }
};

struct RankEnded {
    int rank = 0, pid = 0;
    std::string host, gpus;
    int exit_code = 0;             ///< the process's own, as a shell gives it
    Reason reason = Reason::none;  ///< none for a clean exit
    int code = 0;                  ///< what the job exits with if this ends it
    std::string what;              ///< "was killed by SIGSEGV"
    std::string last_words;
    std::int64_t milliseconds = 0;
    int pmix_fences = 0, pmi1_fences = 0;  ///< the whole-job fences that it joined
    bool unfinalized = false;              ///< it began to use PMIx or PMI-1, and never finalized
    bool out_of_memory = false;
    void fields(auto& io) {
        io(rank, pid, host, gpus, exit_code, reason, code, what, last_words, milliseconds, pmix_fences,
           pmi1_fences, unfinalized, out_of_memory);
    }
};

/// Some rank has joined its `count`th whole-job fence.
struct FenceReached {
    Protocol protocol = Protocol::pmix;
    int count = 0;
    void fields(auto& io) { io(protocol, count); }
};

/// To the hub, one launcher's share of a fence; from it, everyone's.
struct Fence {
    Protocol protocol = Protocol::pmix;
    std::vector<int> ranks;  ///< ascending; empty for the whole job
    std::vector<std::string> data;
    void fields(auto& io) { io(protocol, ranks, data); }
};

/// Direct modex: the hub passes the request to the launcher of `rank`, and the reply back to `asker`.
struct ModexRequest {
    int asker = 0, rank = 0;
    std::uint64_t id = 0;
    void fields(auto& io) { io(asker, rank, id); }
};

struct ModexReply {
    int asker = 0, status = 0;
    std::uint64_t id = 0;
    std::string data;
    void fields(auto& io) { io(asker, status, id, data); }
};

struct FromRank {
    int rank = 0;
    control::ToLauncher message;
    void fields(auto& io) { io(rank, message); }
};

/// End the job: for a signal, or for an error that no policy absorbs.
struct StopRequest {
    int code = 0;
    std::string text;
    int signal = 0;  ///< for the ranks; 0 if Slurm is delivering one to every node
    bool by_signal() const { return code > exit_code_for_signal(0); }
    void fields(auto& io) { io(code, text, signal); }
};

/// A warning. Equal ones from several launchers are printed once.
struct Notice {
    std::string text;
    void fields(auto& io) { io(text); }
};

struct GpuChanged {
    int gpu = 0;
    bool healthy = false;
    std::string reason;
    void fields(auto& io) { io(gpu, healthy, reason); }
};

/// The answer to StopRanks: none of this launcher's ranks or their descendants is left.
struct Idle {
    std::int64_t input_bytes = -1;  ///< RankInput::bytes_read()
    void fields(auto& io) { io(input_bytes); }
};
struct Ping {};

using ToHub = std::variant<Arrival, Offer, RankStarted, RankEnded, FenceReached, Fence, ModexRequest,
                           ModexReply, FromRank, StopRequest, Notice, GpuChanged, Idle, Ping>;

// To an agent.

struct Launch {
    Layout layout;
    int attempt = 0, max_restarts = 0;
    std::string job_id, pmix_namespace;
    std::string master_host;
    std::uint16_t master_port = 0, store_port = 0;
    std::string store_token;
    std::string rrun_dir, ranks_dir;  ///< empty where no folder is shared
    bool recovers = false, restarts = false;
    std::int64_t recovery_ms = 0;
    PeerNetworks networks;
    void fields(auto& io) {
        io(layout, attempt, max_restarts, job_id, pmix_namespace, master_host, master_port, store_port,
           store_token, rrun_dir, ranks_dir, recovers, restarts, recovery_ms, networks);
    }
};

struct Respawn {
    int rank = 0;
    void fields(auto& io) { io(rank); }
};

/// The rank is hung: kill it, and report that as its end.
struct KillRank {
    int rank = 0;
    std::string what;
    void fields(auto& io) { io(rank, what); }
};

struct TellRanks {
    control::ToRank message;
    void fields(auto& io) { io(message); }
};

struct StopRanks {
    int signal = 0;       ///< 0: they have ended, or have been signalled by Slurm
    int save_signal = 0;  ///< sent first, with a grace period of its own
    void fields(auto& io) { io(signal, save_signal); }
};

struct Finish {
    int code = 0;
    std::string summary;
    void fields(auto& io) { io(code, summary); }
};

using ToAgent = std::variant<Launch, Respawn, KillRank, TellRanks, StopRanks, Finish, Fence, ModexRequest,
                             ModexReply, Ping>;

}  // namespace rankrun::launcher
