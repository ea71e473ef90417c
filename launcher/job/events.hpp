// What agents tell the hub. Node 0's agent sends the same, with no socket between. Launchers must be of one
// version: change kLinkVersion with any of these.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <variant>

#include "job/exit_codes.hpp"
#include "job/job_state.hpp"
#include "job/layout.hpp"
#include "job/queries.hpp"
#include "job/questions.hpp"
#include "wire/control.hpp"

namespace rankrun::launcher {

enum class Reason : std::uint8_t { none, exit, signal, abort, hang, gpu, node };
enum class Protocol : std::uint8_t { pmix, pmi, rrun };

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
    std::string listed_as;
    std::vector<int> parts;  ///< how many of each Level it may use; only under mpirun's command line
    /// `gpu_slots` if every GPU were healthy and -g repeated none. A job that asks for more shares GPUs.
    int gpu_capacity = 0;
    std::string gpu_faults;  ///< which GPUs are unhealthy and why, for a message

    bool is_called(const std::string& name) const {
        const auto stem = [](const std::string& text) { return text.substr(0, text.find('.')); };
        return name == listed_as || name == slurm_node || stem(name) == stem(host);
    }
    void fields(auto& io) {
        io(launcher, host, host_id, wanted, gpu_slots, gpu_set, core_set, near, tasks, slurm_node, cpus,
           interfaces, listed_as, parts, gpu_capacity, gpu_faults);
    }
};

struct RankStarted {
    int job = 0, rank = 0, pid = 0;
    std::string gpus, cpus;
    std::vector<int> numa;
    std::vector<std::string> nics, gpu_uuids;
    void fields(auto& io) { io(job, rank, pid, gpus, cpus, numa, nics, gpu_uuids); }
};

/// Of a process, and the descendants that were waited for.
struct Usage {
    std::int64_t user_microseconds = 0, system_microseconds = 0, max_rss_bytes = 0;
    void fields(auto& io) { io(user_microseconds, system_microseconds, max_rss_bytes); }
};

struct RankEnded {
    int job = 0, rank = 0, pid = 0;
    std::string host, gpus;
    int exit_code = 0;             ///< the process's own, as a shell gives it
    Reason reason = Reason::none;  ///< none for a clean exit
    int code = 0;                  ///< what the job exits with if this ends it
    std::string what;              ///< "was killed by SIGSEGV"
    std::string stderr_tail;
    std::int64_t milliseconds = 0;
    int pmix_fences = 0, pmi_fences = 0, rrun_fences = 0;  ///< the whole-job fences that it joined
    bool unfinalized = false;  ///< it began to use PMIx or PMI, and never finalized
    bool out_of_memory = false;
    bool stopped = false;         ///< it had been told to stop
    std::string error;            ///< the message in its TORCHELASTIC_ERROR_FILE
    std::int64_t error_time = 0;  ///< when that was written, in microseconds of Unix time
    std::optional<Usage> usage;   ///< none if it was given up for dead
    std::optional<std::int64_t> max_gpu_bytes;
    bool lacks_gpu = false;  ///< under respawn: its GPU is unhealthy, and none is spare

    ProcId id() const { return {job, rank}; }
    /// In the order of Protocol.
    std::array<int, 3> fences() const { return {pmix_fences, pmi_fences, rrun_fences}; }
    void fields(auto& io) {
        io(job, rank, pid, host, gpus, exit_code, reason, code, what, stderr_tail, milliseconds, pmix_fences,
           pmi_fences, rrun_fences, unfinalized, out_of_memory, stopped, error, error_time, usage,
           max_gpu_bytes, lacks_gpu);
    }
};

/// Some rank has joined its `count`th whole-job fence.
struct FenceReached {
    Protocol protocol = Protocol::pmix;
    int count = 0, job = 0;
    void fields(auto& io) { io(protocol, count, job); }
};

/// To the hub, one launcher's share of a fence; from it, everyone's.
struct Fence {
    Protocol protocol = Protocol::pmix;
    std::vector<ProcId> members;  ///< ascending
    std::vector<std::string> data;
    std::string tag;           ///< tells apart those that the same members may be in at once
    std::uint32_t serial = 0;  ///< from the hub: no other of the attempt's has it

    using Key = std::tuple<Protocol, std::vector<ProcId>, std::string>;
    Key key() const { return {protocol, members, tag}; }
    void fields(auto& io) { io(protocol, members, data, tag, serial); }
};

/// Direct modex: the hub passes the request to the launcher of `owner`, and the reply back to `asker`.
struct ModexRequest {
    int asker = 0;
    ProcId owner;
    std::uint64_t id = 0;
    void fields(auto& io) { io(asker, owner, id); }
};

struct ModexReply {
    int asker = 0;
    std::uint64_t id = 0;
    std::optional<std::string> data;  ///< none if it is not to be had
    void fields(auto& io) { io(asker, id, data); }
};

/// The answer to the Launch of a spawned job, from each launcher that has ranks of it.
struct JobReady {
    int job = 0;
    std::string error;  ///< why they cannot be started, if so
    void fields(auto& io) { io(job, error); }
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
    bool explains_error = false;  ///< so --quiet keeps it
    void fields(auto& io) { io(text, explains_error); }
};

struct GpuChanged {
    int gpu = 0;
    bool healthy = false;
    std::string reason;
    std::string consequence;  ///< what follows for an unhealthy one: "is left out"
    int gpu_slots = 0;        ///< the Offer's, from now on
    void fields(auto& io) { io(gpu, healthy, reason, consequence, gpu_slots); }
};

/// The answer to CheckNode.
struct Checked {
    std::string fault;  ///< empty if it passed
    void fields(auto& io) { io(fault); }
};

/// The answer to StopRanks: none of this launcher's ranks or their descendants is left.
struct Idle {
    std::int64_t input_bytes = -1;  ///< RankInput::bytes_read()
    void fields(auto& io) { io(input_bytes); }
};

/// Someone at this launcher's door wants to know.
struct QueryRequest {
    std::uint64_t id = 0;
    Query query;
    void fields(auto& io) { io(id, query); }
};

/// To the hub, one launcher's answer to a Look; from it to `asker`, everyone's.
struct QueryReply {
    int asker = 0;
    std::uint64_t id = 0;
    QueryResult result;
    bool followed = false;  ///< it is output, which is passed on as it comes
    void fields(auto& io) { io(asker, id, result, followed); }
};

/// A failure detector has found that the whole job hangs, and that these ranks are the likeliest cause.
struct RanksHung {
    std::vector<ProcId> ranks;
    std::string host, headline;
    std::string what;  ///< RankEnded::what, if only these ranks are killed
    QueryResult stacks;

    void fields(auto& io) { io(ranks, host, headline, what, stacks); }
};

/// From rank 0's launcher, and then to all: something listens on {port}.
struct PortOpen {};

using Event = std::variant<Offer, RankStarted, RankEnded, FenceReached, Fence, ModexRequest, ModexReply,
                           FromRank, StopRequest, Notice, GpuChanged, Idle, Question, JobReady, QueryRequest,
                           QueryReply, RanksHung, PortOpen, Checked>;

/// An order with the roster's generation, or an event with that of the last order before it.
template <class Message>
struct Stamped {
    int generation = 0;
    Message message;
    void fields(auto& io) { io(generation, message); }
};

}  // namespace rankrun::launcher
