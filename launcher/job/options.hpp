// What the user asked for, as one small struct for each part of the launcher. cli/ fills them in, and turns
// the habits of mpirun and torchrun into plain fields. job/spec.hpp puts them together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/app.hpp"
#include "job/rank_list.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

constexpr int kMaxRanksPerLauncher = 16384;
constexpr int kMaxRanks = 262144;
constexpr int kMaxLaunchers = 16384;

/// The parts of a node, largest first.
enum class Level : std::uint8_t { node, package, numa, core, hwthread };

/// mpirun's rules for which rank goes where.
struct Mapping {
    enum class Scheme : std::uint8_t {
        by_slot,  ///< fill each host's slots in turn
        by_node,  ///< one to each host in turn
        by_list,  ///< Hydra's: each entry of the list takes its slots, and the list wraps round
    };
    Scheme scheme = Scheme::by_slot;
    std::optional<bool> numbers_by_node;  ///< --rank-by, where it differs from the deal
    bool refuses_oversubscription = false;
    int each_entry = 0;  ///< Hydra's -ppn, in place of the entries' own slots

    Level across = Level::node;  ///< what a node's ranks are spread over
    int per_part = 0;            ///< ppr: so many on each of those
    bool fills = false;          ///< they are numbered part by part, and not by turns
    std::optional<Level> bind;   ///< none: near their GPUs
    int cpus = 0;                ///< PE: so many for each
    bool hwthreads = false;      ///< a CPU is a hardware thread, and not a core
    bool reports = false;

    void fields(auto& io) {
        io(scheme, numbers_by_node, refuses_oversubscription, each_entry, across, per_part, fills, bind, cpus,
           hwthreads, reports);
    }
};

/// Ranks that an option names. The hub checks that they exist once it knows the job's size.
struct NamedRanks {
    std::string option;
    RankList ranks;

    void fields(auto& io) { io(option, ranks); }
};

/// How many ranks there are, and which host runs which.
struct LayoutOptions {
    std::optional<int> ranks;  ///< on each launcher
    bool rank_per_gpu = false;
    std::optional<int> ranks_without_gpu;  ///< on a launcher that has no GPU; 0 makes that an error
    std::optional<int> total;
    std::vector<Host> hosts;  ///< as listed, with any repeats
    bool first_host_leads =
        false;              ///< the first of `hosts` gets rank 0, even where Slurm orders the launchers
    bool by_slots = false;  ///< ranks fill the hosts' slots as `mapping` says, and do not follow the GPUs
    Mapping mapping;
    std::vector<NamedRanks> named_ranks;

    bool counts_ranks() const { return ranks || rank_per_gpu || total || by_slots; }

    void fields(auto& io) {
        io(ranks, rank_per_gpu, ranks_without_gpu, total, hosts, first_host_leads, by_slots, mapping,
           named_ranks);
    }
};
/// The last is spelt "continue".
enum class OnFailure : std::uint8_t { abort, restart, shrink, respawn, go_on };

struct FailureRules {
    OnFailure action = OnFailure::abort;
    int max_failures = 3;
    std::optional<int> min_ranks;  ///< hub/slot_table.hpp has the rule for a job that does not give it
    int save_signal = 0;
    Duration window{0};  ///< after which a failure no longer counts; 0 for never
    Duration restart_delay{0};
    std::vector<int> final_codes, requeue_codes;

    bool recovers() const { return action != OnFailure::abort; }
    bool forms_epochs() const { return action == OnFailure::shrink || action == OnFailure::respawn; }
    bool requeues(int code) const { return std::ranges::count(requeue_codes, code) > 0; }
    bool is_final(int code) const { return std::ranges::count(final_codes, code) > 0 || requeues(code); }
    void fields(auto& io) {
        io(action, max_failures, min_ranks, save_signal, window, restart_delay, final_codes, requeue_codes);
    }
};

/// How many nodes the job has, and what happens to bad ones.
struct NodeRules {
    std::optional<int> least, most;                 ///< -N; `least` is set only for a range
    Duration last_call = std::chrono::seconds(10);  ///< how long to wait for more, once `least` have come
    int spares = 0;
    int drop_after = 0;  ///< 0 for never
    std::vector<std::string> check;
    bool failover = false;
    bool restarts_to_grow = false;  ///< as soon as a node joins, and not only after a failure

    void fields(auto& io) {
        io(least, most, last_call, spares, drop_after, check, failover, restarts_to_grow);
    }
};

struct Timeouts {
    Duration job{0}, hang{0}, stall{0};  ///< 0 for none
    Duration startup = std::chrono::minutes(5), grace = std::chrono::seconds(5);
    std::optional<Duration> link;
    bool shows_stacks = false;  ///< when `job` has passed

    /// How long a connection between launchers may take on a sound network.
    Duration connect_limit() const { return link.value_or(std::chrono::seconds(10)); }
    /// How long a job that must end waits for a reader that takes none of its output.
    Duration reader_limit() const { return std::max(grace, Duration(1000)); }

    void fields(auto& io) { io(job, hang, stall, startup, grace, link, shows_stacks); }
};

struct ReportOptions {
    std::string path;
    bool expands = false;  ///< the placeholders in `path`
    bool summary = false;

    bool is_wanted() const { return summary || !path.empty(); }

    void fields(auto& io) { io(path, expands, summary); }
};

struct Verbosity {
    bool quiet = false, verbose = false, trace = false;

    void fields(auto& io) { io(quiet, verbose, trace); }
};

/// The part of the request that the hub decides by.
struct HubOptions {
    std::vector<App> apps{1};  ///< in rank order, and never empty
    LayoutOptions layout;
    FailureRules failure;
    NodeRules node_rules;
    Timeouts timeouts;
    ReportOptions report;
    Verbosity verbosity;

    /// Whether launchers may join while the job runs.
    bool is_open() const { return node_rules.least.has_value(); }
    /// The silence after which a node is given up. Without a recovery policy that ends the job, so it is
    /// longer.
    Duration silence_limit() const {
        return timeouts.link.value_or(std::chrono::seconds(failure.recovers() ? 30 : 120));
    }
    std::size_t app_of(int rank) const { return launcher::app_of(apps, rank); }

    void fields(auto& io) { io(apps, layout, failure, node_rules, timeouts, report, verbosity); }
};

enum class GpuHealth : std::uint8_t { enforce, warn, off };

/// Which GPUs, cores and memory a node's ranks get.
struct PlacementOptions {
    std::optional<std::string> gpus;
    std::optional<int> gpus_per_rank, cpus_per_rank;
    bool all_gpus_per_rank = false, all_gpus_visible = false;
    bool leaves_gpus_visible = false;  ///< even those that are assigned to no rank
    GpuHealth gpu_health = GpuHealth::enforce;
    std::vector<std::string> bind_to;
    std::vector<std::string> cpu_lists;  ///< by local rank
    bool bind_strict = false, packed = false;
    bool finds_nics = false;  ///< something will show or use them, even if ranks are not bound to them
    std::string topology;

    bool binds_to(const char* kind) const { return std::ranges::count(bind_to, kind) > 0; }
    /// How many ranks can have GPUs of their own, out of `count` GPUs.
    int slots_in(int count) const {
        return all_gpus_per_rank ? std::min(count, 1) : count / gpus_per_rank.value_or(1);
    }

    void fields(auto& io) {
        io(gpus, gpus_per_rank, cpus_per_rank, all_gpus_per_rank, all_gpus_visible, leaves_gpus_visible,
           gpu_health, bind_to, cpu_lists, bind_strict, packed, finds_nics, topology);
    }
};

/// How each rank's program is run.
struct ProgramOptions {
    std::vector<std::string> wrap;
    RankList wrap_ranks;
    bool expands = false, pmi_port = false;
    std::optional<int> stdin_rank = 0, debug_rank;

    bool wraps(ProcId id) const { return !wrap.empty() && id.job == 0 && wrap_ranks.has(id); }

    void fields(auto& io) { io(wrap, wrap_ranks, expands, pmi_port, stdin_rank, debug_rank); }
};

/// Where the ranks' variables differ from the usual ones.
struct EnvironmentOptions {
    /// The default of OMP_NUM_THREADS.
    enum class Threads : std::uint8_t { per_core, one_if_several_ranks, unset };

    Threads threads = Threads::per_core;
    std::vector<Setting> fixed;   ///< every rank gets these, whatever -x says
    std::string master_host;      ///< if set, MASTER_ADDR for as long as launcher 0 runs rank 0
    bool describes_apps = false;  ///< in OMPI_NUM_APP_CTX and its kin
    bool describes_ranks = true;  ///< in the scheduler's variables, which otherwise describe the launcher

    void fields(auto& io) { io(threads, fixed, master_host, describes_apps, describes_ranks); }
};
/// Which of a rank's streams torchrun puts in files: 1 for stdout, 2 for stderr, 3 for both.
struct StreamChoice {
    int all = 0;
    std::vector<int> by_local_rank;

    bool any() const { return all != 0 || !by_local_rank.empty(); }
    bool has(int local_rank, int stream) const {
        const auto index = static_cast<std::size_t>(local_rank);
        return ((index < by_local_rank.size() ? by_local_rank[index] : all) & stream) != 0;
    }
    void fields(auto& io) { io(all, by_local_rank); }
};

/// Log files by attempt and local rank, laid out as torchrun's are.
struct LogFiles {
    std::string folder, role = "default";
    std::string run_id;  ///< empty for the job's id
    StreamChoice redirects, tee;
    std::vector<int> shown;  ///< the local ranks whose output reaches the console; empty for all

    void fields(auto& io) { io(folder, role, run_id, redirects, tee, shown); }
};

/// C buffers its stdout by line only if that is a terminal, so `lines` gives each rank a pseudo-terminal.
enum class Buffering : std::uint8_t { as_sink, lines_if_possible, lines };

struct OutputOptions {
    bool tagged = false;
    Buffering buffering = Buffering::as_sink;
    RankList shown;
    std::string folder;
    bool open_mpi_tags = false,
         open_mpi_files = false;  ///< the form of the tags, and of the files in `folder`
    LogFiles logs;
    bool framed = false;  ///< for the rankrun that started srun; see ranks/output/framing.hpp

    void fields(auto& io) {
        io(tagged, buffering, shown, folder, open_mpi_tags, open_mpi_files, logs, framed);
    }
};

/// Without the option it is empty, and the kernel picks the ports.
struct PortRange {
    std::uint16_t low = 0, high = 0;   ///< both belong to it
    std::vector<std::uint16_t> named;  ///< ports that the user chose for something, which are never picked

    bool empty() const { return low == 0; }
    unsigned size() const { return empty() ? 0 : high - low + 1U; }
    bool contains(std::uint16_t port) const { return port >= low && port <= high; }
    /// For messages.
    std::string option() const { return "--port-range " + std::to_string(low) + ':' + std::to_string(high); }
    void fields(auto& io) { io(low, high, named); }
};

/// How the launchers find and reach each other.
struct RendezvousOptions {
    std::optional<int> node_rank;
    std::string backend = "auto", folder, address;
    bool keep_files = false;
    std::string interface;
    PortRange port_range;

    // These are for a rendezvous server; see start/rendezvous/server.hpp.
    std::string endpoint;  ///< if set, the launchers meet there even if their number is fixed
    std::optional<bool>
        serves;  ///< whether this launcher is the server; by default, if `endpoint` is on its host
    std::string agreed_options;  ///< those that all launchers must share, as a message names them
    std::string job_name;
    bool ignores_interpreter = false;  ///< the command's first word may differ between the nodes of one job

    void fields(auto& io) {
        io(node_rank, backend, folder, address, keep_files, interface, port_range, endpoint, serves,
           agreed_options, job_name, ignores_interpreter);
    }
};

/// How the launchers are started.
struct StartOptions {
    std::vector<std::string> excluded, srun_arguments;
    std::vector<std::string> ssh;  ///< the command to use in place of ssh
    bool expects_ssh = true;       ///< so `ssh` gets a warning if it is not used
    bool overlaps_steps = false;  ///< start in the whole allocation, beside other steps, even from inside one
    bool needs_agent = false;     ///< an option is given that passthrough cannot honour
    bool dry_run = false, json = false;
    std::vector<std::string> notices;        ///< about requests that have no effect
    std::vector<std::string> shown_options;  ///< for the report: as typed, but without secrets

    void fields(auto& io) {
        io(excluded, srun_arguments, ssh, expects_ssh, overlaps_steps, needs_agent, dry_run, json, notices,
           shown_options);
    }
};
struct PairRules {
    bool wanted = false;
    std::string metric;  ///< empty: the run time
    bool lower_is_better = false;
    void fields(auto& io) { io(wanted, metric, lower_is_better); }
};

}  // namespace rankrun::launcher
