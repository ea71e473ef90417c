// Events: the messages that agents send to the hub. The leader's own agent sends the same events, without a
// socket. All launchers of a job must agree on the encoding, so change kLinkVersion (link/messages.hpp)
// whenever one of these types changes.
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
    int wanted = 0;     ///< how many ranks the launcher asks for; 0 for one per GPU slot
    int gpu_slots = 0;  ///< how many ranks could have GPUs of their own
    std::string gpu_set, core_set;
    std::vector<std::string> near;  ///< for each GPU slot, the CPUs near it
    int tasks = 0;                  ///< the node's Slurm tasks: how many ranks to run if there is no GPU
    std::string slurm_node;
    std::string cpus;  ///< the CPUs that the launcher is confined to; empty if unknown
    std::vector<Interface> interfaces;
    std::string listed_as;
    /// How many parts of each Level the launcher may use. Only set under mpirun's command line.
    std::vector<int> parts;
    /// What `gpu_slots` would be if every GPU were healthy and -g named none twice. If a job asks for more
    /// ranks than this, they share GPUs.
    int gpu_capacity = 0;
    std::string gpu_faults;     ///< which GPUs are unhealthy and why, for a message
    bool lacks_input = false;   ///< srun gives its first task /dev/null as stdin
    std::vector<int> task_ids;  ///< the numbers of the tasks that share this launcher, ascending
    std::string clique;  ///< its GPUs have NVLink to those of the nodes with the same one; may be empty
    bool lacks_imex_channel = false;
    bool has_free_place = false;  ///< its number comes from an srun of rankrun's, and not from the user

    bool is_called(const std::string& name) const {
        const auto stem = [](const std::string& text) { return text.substr(0, text.find('.')); };
        return name == listed_as || name == slurm_node || stem(name) == stem(host);
    }
    void fields(auto& io) {
        io(launcher, host, host_id, wanted, gpu_slots, gpu_set, core_set, near, tasks, slurm_node, cpus,
           interfaces, listed_as, parts, gpu_capacity, gpu_faults, lacks_input, task_ids, clique,
           lacks_imex_channel, has_free_place);
    }
};

struct RankStarted {
    int job = 0, rank = 0, pid = 0;
    std::string gpus, cpus;
    std::vector<int> numa;
    std::vector<std::string> nics, gpu_uuids;
    void fields(auto& io) { io(job, rank, pid, gpus, cpus, numa, nics, gpu_uuids); }
};

/// The resources used by a process and by those of its descendants that were waited for.
struct Usage {
    std::int64_t user_microseconds = 0, system_microseconds = 0, max_rss_bytes = 0;
    void fields(auto& io) { io(user_microseconds, system_microseconds, max_rss_bytes); }
};

struct RankEnded {
    int job = 0, rank = 0, pid = 0;
    std::string host, gpus;
    int exit_code = 0;             ///< the process's own exit code, as a shell would report it
    Reason reason = Reason::none;  ///< Reason::none for a clean exit
    int code = 0;                  ///< the job's exit code, if this rank's end ends the job
    std::string what;              ///< for messages, such as "was killed by SIGSEGV"
    std::string stderr_tail;
    std::int64_t milliseconds = 0;
    int pmix_fences = 0, pmi_fences = 0, rrun_fences = 0;  ///< how many whole-job fences the rank joined
    bool unfinalized = false;  ///< the rank began to use PMIx or PMI, and never finalized
    bool out_of_memory = false;
    bool stopped = false;         ///< the rank had been told to stop
    std::string error;            ///< the message in the rank's TORCHELASTIC_ERROR_FILE
    std::int64_t error_time = 0;  ///< when `error` was written, in microseconds of Unix time
    std::optional<Usage> usage;   ///< empty if the launcher gave up waiting for the process
    std::optional<std::int64_t> max_gpu_bytes;
    bool lacks_gpu = false;    ///< under respawn: the rank's GPU is unhealthy, and there is no spare GPU
    std::string ordinal_hint;  ///< the advice to give if it has failed on a wrong device number

    ProcId id() const { return {job, rank}; }
    /// Returns the fence counts, indexed by Protocol.
    std::array<int, 3> fences() const { return {pmix_fences, pmi_fences, rrun_fences}; }
    void fields(auto& io) {
        io(job, rank, pid, host, gpus, exit_code, reason, code, what, stderr_tail, milliseconds, pmix_fences,
           pmi_fences, rrun_fences, unfinalized, out_of_memory, stopped, error, error_time, usage,
           max_gpu_bytes, lacks_gpu, ordinal_hint);
    }
};

/// Some rank has joined its `count`th whole-job fence.
struct FenceReached {
    Protocol protocol = Protocol::pmix;
    int count = 0, job = 0;
    void fields(auto& io) { io(protocol, count, job); }
};

/// As an event, this carries one launcher's share of a fence's data. As an order, it carries all shares.
struct Fence {
    Protocol protocol = Protocol::pmix;
    std::vector<ProcId> members;  ///< in ascending order
    std::vector<std::string> data;
    std::string tag;           ///< distinguishes fences that the same members may be in at the same time
    std::uint32_t serial = 0;  ///< set by the hub, and unique within the attempt

    using Key = std::tuple<Protocol, std::vector<ProcId>, std::string>;
    Key key() const { return {protocol, members, tag}; }
    void fields(auto& io) { io(protocol, members, data, tag, serial); }
};

/// A direct modex, which fetches one rank's PMIx data without a fence. The hub passes the request to the
/// launcher that runs `owner`, and passes the reply back to the launcher `asker`.
struct ModexRequest {
    int asker = 0;
    ProcId owner;
    std::uint64_t id = 0;
    void fields(auto& io) { io(asker, owner, id); }
};

struct ModexReply {
    int asker = 0;
    std::uint64_t id = 0;
    std::optional<std::string> data;  ///< empty if the data is not available
    void fields(auto& io) { io(asker, id, data); }
};

/// The answer to the Launch of a spawned job. Each launcher that runs ranks of that job sends one.
struct JobReady {
    int job = 0;
    std::string error;  ///< why the ranks cannot be started; empty if they can
    void fields(auto& io) { io(job, error); }
};

struct FromRank {
    int rank = 0;
    control::ToLauncher message;
    void fields(auto& io) { io(rank, message); }
};

/// Asks the hub to end the job, because of a signal or of an error that no failure policy recovers from.
struct StopRequest {
    int code = 0;
    std::string text;
    int signal = 0;  ///< the signal to send the ranks; 0 if Slurm is already delivering one to every node
    bool by_signal() const { return code > exit_code_for_signal(0); }
    void fields(auto& io) { io(code, text, signal); }
};

/// A warning for the user. If several launchers send the same one, it is printed once.
struct Notice {
    std::string text;
    bool explains_error = false;  ///< if set, the notice is printed even under --quiet
    void fields(auto& io) { io(text, explains_error); }
};

struct GpuChanged {
    int gpu = 0;
    bool healthy = false;
    std::string reason;
    std::string consequence;  ///< what happens to an unhealthy GPU, such as "is left out"
    int gpu_slots = 0;        ///< the new value of Offer::gpu_slots
    void fields(auto& io) { io(gpu, healthy, reason, consequence, gpu_slots); }
};

/// The answer to CheckNode.
struct Checked {
    std::string fault;  ///< empty if the node passed the check
    void fields(auto& io) { io(fault); }
};

/// The answer to StopRanks: none of this launcher's ranks or their descendants is left.
struct Idle {
    std::int64_t input_bytes = -1;  ///< the result of RankInput::bytes_read()
    void fields(auto& io) { io(input_bytes); }
};

/// Passes a query to the hub, such as one from a client of this launcher's admin socket.
struct QueryRequest {
    std::uint64_t id = 0;
    Query query;
    void fields(auto& io) { io(id, query); }
};

/// As an event, this is one launcher's answer to a QueryOrder. As an order, it takes the merged answer of all
/// launchers to the launcher `asker`.
struct QueryReply {
    int asker = 0;
    std::uint64_t id = 0;
    QueryResult result;
    bool followed = false;  ///< the result is followed output, which the hub forwards as it arrives
    void fields(auto& io) { io(asker, id, result, followed); }
};

/// A failure detector has found that the whole job hangs.
struct RanksHung {
    std::vector<ProcId> ranks;
    bool are_the_cause = false;  ///< otherwise they are all ranks, since there is no evidence against any
    std::string host, headline;
    std::string what;  ///< becomes RankEnded::what, if only these ranks are killed
    QueryResult stacks;

    void fields(auto& io) { io(ranks, are_the_cause, host, headline, what, stacks); }
};

/// Says that something listens on {port}. Rank 0's launcher sends it, and the hub passes it to all launchers.
struct PortOpen {};

/// Under --warm-restart: the log of what rank 0 has imported. The hub passes it on, for the spare nodes.
struct Imports {
    std::string log;
    void fields(auto& io) { io(log); }
};

/// In a job of independent ranks: all of this launcher's ranks have ended, and its last task waits to exit.
struct TasksEnded {};

/// After StopRanks: of this launcher's ranks, only services still run.
struct OnlyServicesRun {};

/// A warning signal came while this launcher had no ranks that could act on it.
struct WarningMissed {
    int signal = 0;
    void fields(auto& io) { io(signal); }
};

using Event =
    std::variant<Offer, RankStarted, RankEnded, FenceReached, Fence, ModexRequest, ModexReply, FromRank,
                 StopRequest, Notice, GpuChanged, Idle, Question, JobReady, QueryRequest, QueryReply,
                 RanksHung, PortOpen, Checked, TasksEnded, Imports, OnlyServicesRun, WarningMissed>;

/// A message with a generation, by which the hub recognizes stale events. An order carries the launcher
/// table's current generation. An event carries the generation of the last order that its sender received.
template <class Message>
struct Stamped {
    int generation = 0;
    Message message;
    void fields(auto& io) { io(generation, message); }
};

}  // namespace rankrun::launcher
