// The user's options, as one small struct for each part of the launcher. cli/ fills them in, and translates
// the conventions of mpirun and torchrun into plain fields. job/spec.hpp combines them into a JobSpec.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/app.hpp"
#include "job/mapping.hpp"
#include "job/rank_list.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

constexpr int kMaxRanksPerLauncher = 16384;
constexpr int kMaxRanks = 262144;
constexpr int kMaxLaunchers = 16384;
/// The variable that holds a site's or a team's default options.
constexpr const char* kOptionsVariable = "RANKRUN_OPTIONS";

/// Ranks that an option names. The hub checks that they exist once it knows the job's size.
struct NamedRanks {
    std::string option;
    RankList ranks;

    void fields(auto& io) { io(option, ranks); }
};

/// How many ranks there are, and which host runs which.
struct LayoutOptions {
    std::optional<int> ranks;  ///< the number of ranks on each launcher
    bool rank_per_gpu = false;
    /// The number of ranks on a launcher without a GPU; 0 makes that an error.
    std::optional<int> ranks_without_gpu;
    std::optional<int> total;
    std::vector<Host> hosts;  ///< as listed, with any repeats
    /// The first of `hosts` gets rank 0, even if Slurm decides the order of the launchers.
    bool first_host_leads = false;
    bool by_slots = false;  ///< ranks fill the hosts' slots as `mapping` says, instead of following the GPUs
    Mapping mapping;
    std::vector<NamedRanks> named_ranks;

    bool counts_ranks() const { return ranks || rank_per_gpu || total || by_slots; }

    void fields(auto& io) {
        io(ranks, rank_per_gpu, ranks_without_gpu, total, hosts, first_host_leads, by_slots, mapping,
           named_ranks);
    }
};
/// The values of --on-failure. On the command line, `go_on` is spelled "continue".
enum class OnFailure : std::uint8_t { abort, restart, shrink, respawn, go_on };

struct FailureRules {
    OnFailure action = OnFailure::abort;
    int max_failures = 3;
    std::optional<int> min_ranks;       ///< if this is empty, SlotTable::min_ranks() supplies the default
    bool min_ranks_is_default = false;  ///< it comes from RANKRUN_OPTIONS
    int save_signal = 0;
    Duration window{0};  ///< how long a failure counts towards `max_failures`; 0 for ever
    Duration restart_delay{0};
    bool restarts_warm = false;
    std::vector<int> final_codes, requeue_codes;
    /// The ranks are a scheduler's tasks, and may have nothing to do with each other. So the others outlive a
    /// failed rank, unless they turn out to need it.
    bool independent = false;
    /// The option in RANKRUN_OPTIONS without which the ranks would be independent; empty if there is none.
    std::string managing_default;
    /// After a stop signal from Slurm, the ranks are not killed when the grace period is over.
    bool leaves_grace_to_slurm = false;
    bool outlives_exit_codes =
        false;                      ///< the others go on if a rank exits with an error, but not if it crashes
    std::vector<int> stop_signals;  ///< signals that stop the job, besides the usual ones

    bool recovers() const { return action != OnFailure::abort; }
    bool forms_epochs() const { return action == OnFailure::shrink || action == OnFailure::respawn; }
    bool requeues(int code) const { return std::ranges::count(requeue_codes, code) > 0; }
    bool is_final(int code) const { return std::ranges::count(final_codes, code) > 0 || requeues(code); }
    void fields(auto& io) {
        io(action, max_failures, min_ranks, save_signal, window, restart_delay, final_codes, requeue_codes,
           independent, outlives_exit_codes, stop_signals, restarts_warm, min_ranks_is_default,
           managing_default, leaves_grace_to_slurm);
    }
};

/// How many nodes the job has, and what happens to bad ones.
struct NodeRules {
    std::optional<int> least, most;  ///< -N; `least` is set only for a range
    /// How long to wait for more nodes once `least` have joined.
    Duration last_call = std::chrono::seconds(10);
    int spares = 0;
    int drop_after = 0;  ///< 0 for never
    std::vector<std::string> check;
    bool failover = false;
    bool restarts_to_grow = false;  ///< restart as soon as a node joins, instead of waiting for a failure

    void fields(auto& io) {
        io(least, most, last_call, spares, drop_after, check, failover, restarts_to_grow);
    }
};

struct Timeouts {
    Duration job{0}, hang{0}, stall{0};  ///< 0 means no timeout
    Duration startup = std::chrono::minutes(5), grace = std::chrono::seconds(5);
    std::optional<Duration> link;
    bool shows_stacks = false;  ///< show the ranks' stacks when the `job` timeout expires

    /// Returns how long connecting to another launcher may take on a working network.
    Duration connect_limit() const { return link.value_or(std::chrono::seconds(10)); }
    /// Returns how long a job that must end waits for a reader that has stopped reading its output.
    Duration reader_limit() const { return std::max(grace, Duration(1000)); }

    void fields(auto& io) { io(job, hang, stall, startup, grace, link, shows_stacks); }
};

struct ReportOptions {
    std::string path;
    bool expands = false;  ///< whether placeholders in `path` are filled in
    bool summary = false;
    std::vector<std::string> notify;  ///< the --notify command

    bool is_wanted() const { return summary || !path.empty(); }

    void fields(auto& io) { io(path, expands, summary, notify); }
};

struct Verbosity {
    bool quiet = false, verbose = false, trace = false;

    void fields(auto& io) { io(quiet, verbose, trace); }
};

/// The options that the hub's decisions depend on.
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
    /// Returns how long a node may be silent before it is given up. The default is longer without a recovery
    /// policy, because losing a node then ends the job.
    Duration silence_limit() const {
        return timeouts.link.value_or(std::chrono::seconds(failure.recovers() ? 30 : 120));
    }
    std::size_t app_of(int rank) const { return launcher::app_of(apps, rank); }

    void fields(auto& io) { io(apps, layout, failure, node_rules, timeouts, report, verbosity); }
};

enum class GpuHealth : std::uint8_t { enforce, warn, off };

/// Which GPUs, cores and memory a node's ranks get.
enum class GpuVisibility : std::uint8_t { automatic, own, all };

struct PlacementOptions {
    std::optional<std::string> gpus;
    std::optional<int> gpus_per_rank, cpus_per_rank;
    bool all_gpus_per_rank = false;
    bool needs_every_gpu = false;  ///< any unhealthy GPU is an error, since the job is a test of the node
    GpuVisibility visibility = GpuVisibility::automatic;
    bool leaves_gpus_visible = false;  ///< do not hide GPUs, even those that are assigned to no rank
    GpuHealth gpu_health = GpuHealth::enforce;
    std::vector<std::string> bind_to;
    std::vector<std::string> cpu_lists;  ///< indexed by local rank
    bool bind_strict = false, packed = false;
    /// Discover NICs even if ranks are not bound to them, because something shows or uses them.
    bool finds_nics = false;
    std::string topology;
    Duration time_limit{0};  ///< --timeout, which also limits the wait for the GPUs' driver

    /// Whether the app's ranks see all of the job's GPUs on their host, and not only their own.
    bool shows_all_gpus(const App& app) const {
        return visibility == GpuVisibility::automatic ? !app.traits.pytorch_reason.empty()
                                                      : visibility == GpuVisibility::all;
    }
    bool binds_to(const char* kind) const { return std::ranges::count(bind_to, kind) > 0; }
    /// Returns how many ranks can have GPUs of their own, given `count` GPUs.
    int slots_in(int count) const {
        return all_gpus_per_rank ? std::min(count, 1) : count / gpus_per_rank.value_or(1);
    }

    void fields(auto& io) {
        io(gpus, gpus_per_rank, cpus_per_rank, all_gpus_per_rank, needs_every_gpu, visibility,
           leaves_gpus_visible, gpu_health, bind_to, cpu_lists, bind_strict, packed, finds_nics, topology,
           time_limit);
    }
};

/// How each rank's program is run.
struct ProgramOptions {
    std::vector<std::string> wrap;
    RankList wrap_ranks;
    bool expands = false, pmi_port = false;
    bool expands_paths = false;     ///< those of --report and --output-dir
    bool fills_local_rank = false;  ///< replace ${local_rank} in the arguments, as torchrun does
    std::optional<int> stdin_rank = 0, debug_rank;

    bool wraps(ProcId id) const { return !wrap.empty() && id.job == 0 && wrap_ranks.has(id); }

    void fields(auto& io) {
        io(wrap, wrap_ranks, expands, pmi_port, expands_paths, fills_local_rank, stdin_rank, debug_rank);
    }
};

/// How the ranks' environment variables differ from rankrun's usual ones.
struct EnvironmentOptions {
    /// How the default of OMP_NUM_THREADS is chosen.
    enum class Threads : std::uint8_t { per_core, one_if_several_ranks, unset };

    Threads threads = Threads::per_core;
    std::vector<Setting> fixed;   ///< every rank gets these, whatever -x says
    std::string master_host;      ///< if set, this is MASTER_ADDR for as long as launcher 0 runs rank 0
    bool describes_apps = false;  ///< set OMPI_NUM_APP_CTX and the related variables
    /// Rewrite the scheduler's variables to describe the ranks. Otherwise they describe the launcher.
    bool describes_ranks = true;
    bool virtual_local_rank = false;  ///< each rank has LOCAL_RANK 0, and sees only the GPU of its local rank
    /// The Python that serves the store of torch.distributed. If this is empty, rank 0 serves it.
    std::string store_python;
    bool backtraces = false;

    void fields(auto& io) {
        io(threads, fixed, master_host, describes_apps, describes_ranks, virtual_local_rank, store_python,
           backtraces);
    }
};
/// Selects the streams of a rank that go to torchrun's log files: 1 for stdout, 2 for stderr, 3 for both.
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

/// Log files for each attempt and local rank, in the same folder structure as torchrun's.
struct LogFiles {
    std::string folder, role = "default";
    std::string run_id;  ///< if empty, the job's id is used
    StreamChoice redirects, tee;
    std::vector<int> shown;  ///< the local ranks whose output reaches the console; empty for all
    /// For stdout and stderr: lines that contain any of these also go to one file for the node.
    std::vector<std::string> stdout_filters, stderr_filters;

    void fields(auto& io) { io(folder, role, run_id, redirects, tee, shown, stdout_filters, stderr_filters); }
};

/// How a rank's stdout is buffered. The C library buffers stdout by line only if it is a terminal, so `lines`
/// gives each rank a pseudo-terminal.
enum class Buffering : std::uint8_t { as_sink, lines_if_possible, lines };

struct OutputOptions {
    bool tagged = false;
    Buffering buffering = Buffering::as_sink;
    RankList shown;
    std::string folder;
    /// Whether the tags, and the files in `folder`, take Open MPI's form.
    bool open_mpi_tags = false, open_mpi_files = false;
    /// If set, the tag of a line, with ${rank}, ${local_rank}, ${hostname} and ${role_name} to fill in.
    std::string tag_template;
    bool timestamps = false, folds = false;
    bool merges_stderr = false;  ///< the ranks' stderr is their stdout
    LogFiles logs;
    /// Frame the output for the rankrun that started srun; see ranks/output/framing.hpp.
    bool framed = false;

    void fields(auto& io) {
        io(tagged, buffering, shown, folder, open_mpi_tags, open_mpi_files, tag_template, timestamps, folds,
           merges_stderr, logs, framed);
    }
};

/// The value of --port-range. Without that option the range is empty, and the kernel picks the ports.
struct PortRange {
    std::uint16_t low = 0, high = 0;  ///< both ends are included
    /// Ports that the user has reserved for something; rankrun never picks them.
    std::vector<std::uint16_t> named;

    bool empty() const { return low == 0; }
    unsigned size() const { return empty() ? 0 : high - low + 1U; }
    bool contains(std::uint16_t port) const { return port >= low && port <= high; }
    /// Returns the option as the user would type it, for messages.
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

    // The fields below are for a rendezvous server; see start/rendezvous/server.cpp.
    std::string endpoint;  ///< if set, the launchers meet at this address even if their number is fixed
    /// Whether this launcher runs the server. By default it does if `endpoint` is on its host.
    std::optional<bool> serves;
    std::string agreed_options;  ///< the options that all launchers must agree on, worded as in a message
    std::string job_name;
    bool ignores_interpreter = false;  ///< command[0] may differ between the nodes of one job

    void fields(auto& io) {
        io(node_rank, backend, folder, address, keep_files, interface, port_range, endpoint, serves,
           agreed_options, job_name, ignores_interpreter);
    }
};

/// How the launchers are started.
struct StartOptions {
    std::vector<std::string> excluded, srun_arguments;
    std::vector<std::string> excluded_by_default;  ///< those of `excluded` that only RANKRUN_OPTIONS names
    std::vector<std::string> ssh;                  ///< the command to use in place of ssh
    /// What the login on another host sets keeps its value, unless -x names it.
    bool keeps_login_variables = false;
    bool expects_ssh = true;  ///< warn if `ssh` is set but is not used
    /// Start in the whole allocation, beside other steps, even when rankrun runs inside a step.
    bool overlaps_steps = false;
    /// The first option given that makes rankrun manage the job's input, output or failures; empty if none.
    std::string managing_option;
    bool is_managed_by_default = false;  ///< that option comes from RANKRUN_OPTIONS
    bool passthrough = false;
    bool dry_run = false, json = false;
    std::vector<std::string> notices;         ///< warnings about options that have no effect
    std::vector<std::string> shown_options;   ///< the options as typed, with secrets masked, for the report
    std::vector<std::string> shown_defaults;  ///< the same for those that came from RANKRUN_OPTIONS

    bool has_default(const std::string& option) const {
        return std::ranges::count(shown_defaults, option) > 0;
    }

    void fields(auto& io) {
        io(excluded, srun_arguments, excluded_by_default, ssh, keeps_login_variables, expects_ssh,
           overlaps_steps, managing_option, is_managed_by_default, passthrough, dry_run, json, notices,
           shown_options, shown_defaults);
    }
};

/// The options of --each-pair and --each-node, which run the program many times and compare the results.
struct CompareRules {
    enum class Each : std::uint8_t { none, pair, node };

    Each each = Each::none;
    std::string metric;  ///< if empty, the runs are compared by their time
    bool lower_is_better = false;

    bool is_wanted() const { return each != Each::none; }
    bool of_nodes() const { return each == Each::node; }
    const char* option() const { return of_nodes() ? "--each-node" : "--each-pair"; }
    void fields(auto& io) { io(each, metric, lower_is_better); }
};

}  // namespace rankrun::launcher
