// The job that was asked for, whichever command line asked. Everything below cli/ works from this.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/app.hpp"
#include "job/dialect.hpp"
#include "job/port_range.hpp"
#include "job/rank_list.hpp"

namespace rankrun::launcher {

constexpr int kMostRanksPerLauncher = 16384;
constexpr int kMostRanks = 262144;
constexpr int kMostLaunchers = 16384;

/// The last is spelt "continue".
enum class OnFailure : std::uint8_t { abort, restart, shrink, respawn, go_on };

struct FailureRules {
    OnFailure action = OnFailure::abort;
    int max_failures = 3;
    std::optional<int> min_ranks;  ///< hub/staffing.hpp has the rule for a job that does not give it
    int save_signal = 0;
    Duration window{0};  ///< after which a failure no longer counts; 0 for never
    Duration restart_delay{0};
    std::vector<int> final_codes, requeue_codes;

    bool recovers() const { return action != OnFailure::abort; }
    bool forms_epochs() const { return action == OnFailure::shrink || action == OnFailure::respawn; }
    bool requeues(int code) const { return std::count(requeue_codes.begin(), requeue_codes.end(), code) > 0; }
    bool is_final(int code) const {
        return std::count(final_codes.begin(), final_codes.end(), code) > 0 || requeues(code);
    }
    void fields(auto& io) {
        io(action, max_failures, min_ranks, save_signal, window, restart_delay, final_codes, requeue_codes);
    }
};

struct NodeRules {
    int spares = 0;
    int drop_after = 0;  ///< 0: never
    std::vector<std::string> check;
    bool failover = false;
    std::optional<int> least;                       ///< with a range, of which JobSpec::nodes is the top
    Duration last_call = std::chrono::seconds(10);  ///< for more, once that many have come
    void fields(auto& io) { io(spares, drop_after, check, failover, least, last_call); }
};

enum class GpuHealth : std::uint8_t { enforce, warn, off };

struct PairRules {
    bool wanted = false;
    std::string metric;  ///< empty: the run time
    bool lower_is_better = false;
    void fields(auto& io) { io(wanted, metric, lower_is_better); }
};

struct JobSpec {
    std::vector<App> apps{1};  ///< in rank order, and never empty

    std::optional<int> ranks;  ///< on each launcher
    bool rank_per_gpu = false;
    std::optional<int> total;
    std::optional<int> nodes;
    std::optional<int> node_rank;
    std::vector<Host> hosts;  ///< as listed, with any repeats
    std::vector<std::string> excluded;
    std::vector<std::string> ssh;  ///< the command in place of it
    bool first_host_leads =
        false;  ///< the first of `hosts` has rank 0, even where Slurm orders the launchers
    PairRules pairs;

    std::vector<std::string> wrap;
    RankList wrap_ranks;
    bool expands = false;

    Dialect dialect = Dialect::rankrun;
    Mapping mapping;
    TorchRules torch;
    bool open_mpi_tags = false, open_mpi_files = false;  ///< of --tag-output and `output_dir`

    std::optional<std::string> gpus;
    std::optional<int> gpus_per_rank;
    bool all_gpus_per_rank = false;
    std::optional<int> cpus_per_rank;
    bool all_gpus_visible = false;
    bool leaves_gpus_visible = false;  ///< even those that no rank is dealt
    std::vector<std::string> bind_to;
    bool bind_strict = false;
    std::vector<std::string> cpu_lists;  ///< by local rank
    bool packed = false;

    std::string backend = "auto";
    std::string coord_dir;
    bool keep_files = false;
    std::string coord_address;
    std::string interface;
    PortRange port_range;
    std::vector<std::string> srun_arguments;
    bool pmi_port = false;

    std::optional<int> stdin_rank = 0;
    bool tag_output = false;
    bool line_buffered = false;
    RankList output_ranks;
    std::optional<int> debug_rank;
    bool frames_output = false;  ///< for the rankrun that started srun; see ranks/output/framing.hpp
    std::string output_dir;
    std::string report;
    bool summary = false;
    std::vector<std::string> shown_options;  ///< as typed, but without secrets

    Duration timeout{0};  ///< 0: none
    Duration startup_timeout = std::chrono::minutes(5);
    std::optional<Duration> link_timeout;  ///< none: the policy's default
    Duration grace = std::chrono::seconds(5);
    Duration hang_timeout{0};   ///< 0: none
    Duration stall_timeout{0};  ///< 0: none
    bool stacks_at_timeout = false;
    FailureRules failure;
    NodeRules node_rules;
    GpuHealth gpu_health = GpuHealth::enforce;

    bool dry_run = false;
    bool json = false;
    std::string topology;
    bool verbose = false;
    bool trace = false;
    bool quiet = false;

    bool needs_agent = false;          ///< it asks for something that passthrough cannot honour
    std::vector<std::string> notices;  ///< about requests that have no effect

    bool counts_ranks() const { return ranks || rank_per_gpu || total || dialect != Dialect::rankrun; }
    /// Whether launchers may join while it runs.
    bool is_open() const { return node_rules.least.has_value(); }
    /// The silence after which a node is given up. Without a recovery policy that ends the job, so it is
    /// longer.
    Duration silence_limit() const {
        return link_timeout.value_or(std::chrono::seconds(failure.recovers() ? 30 : 120));
    }
    /// How long a connection between launchers may take where the network is sound.
    Duration connect_limit() const { return link_timeout.value_or(std::chrono::seconds(10)); }
    bool is_recorded() const { return summary || !report.empty(); }
    bool wraps(ProcId id) const { return !wrap.empty() && id.job == 0 && wrap_ranks.has(id); }
    bool binds_to(const char* word) const {
        return std::find(bind_to.begin(), bind_to.end(), word) != bind_to.end();
    }
    /// How many ranks can have GPUs of their own, out of so many.
    int slots_in(int count) const {
        return all_gpus_per_rank ? std::min(count, 1) : count / gpus_per_rank.value_or(1);
    }
    std::size_t app_of(int rank) const { return launcher::app_of(apps, rank); }

    /// Throws if an option names a rank that a job of this size lacks.
    void check_named_ranks(int size) const {
        if (stdin_rank)
            RankList{{{*stdin_rank, *stdin_rank}}}.check(debug_rank ? "--debug" : "--stdin", size);
        output_ranks.check("--output-ranks", size);
        wrap_ranks.check("--wrap-ranks", size);
    }

    void fields(auto& io) {
        io(apps, ranks, rank_per_gpu, total, nodes, node_rank, hosts, excluded, ssh);
        io(dialect, mapping, torch, open_mpi_tags, open_mpi_files, leaves_gpus_visible);
        io(gpus, gpus_per_rank, all_gpus_per_rank, cpus_per_rank, all_gpus_visible, bind_to, bind_strict);
        io(cpu_lists, packed, first_host_leads, pairs, wrap, wrap_ranks, expands, summary, shown_options);
        io(backend, coord_dir, keep_files, coord_address, interface, port_range, srun_arguments, pmi_port);
        io(stdin_rank, tag_output, line_buffered, output_ranks, debug_rank, frames_output, output_dir,
           report);
        io(timeout, startup_timeout, grace, hang_timeout, stall_timeout, stacks_at_timeout, failure);
        io(link_timeout, node_rules, gpu_health);
        io(dry_run, json, topology, verbose, trace, quiet, needs_agent, notices);
    }
};

}  // namespace rankrun::launcher
