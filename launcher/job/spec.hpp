// The job that was asked for, whichever command line asked. Everything below cli/ works from this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/time.hpp"

namespace rankrun::launcher {

constexpr int kMostRanksPerLauncher = 16384;
constexpr int kMostRanks = 65536;
constexpr int kMostLaunchers = 4096;

enum class OnFailure : std::uint8_t { abort, restart, shrink, respawn };

struct FailureRules {
    OnFailure action = OnFailure::abort;
    int max_failures = 3;
    int min_ranks = 1;
    int save_signal = 0;

    bool keeps_survivors() const { return action == OnFailure::shrink || action == OnFailure::respawn; }
    void fields(auto& io) { io(action, max_failures, min_ranks, save_signal); }
};

struct Setting {
    std::string name;
    std::optional<std::string> value;  ///< none: pass the launcher's own on
    void fields(auto& io) { io(name, value); }
};

/// One program, and the block of ranks that runs it.
struct App {
    std::vector<std::string> command;
    std::vector<Setting> settings;
    int size = 0;  ///< its ranks in the whole job; the last app has all that remain

    /// The value that `settings` give a variable, or "".
    std::string setting(std::string_view name) const;
    void fields(auto& io) { io(command, settings, size); }
};

struct JobSpec {
    std::vector<App> apps{1};  ///< in rank order, and never empty

    std::optional<int> ranks;  ///< on each launcher
    bool rank_per_gpu = false;
    std::optional<int> total;
    std::optional<int> nodes;
    std::optional<int> node_rank;

    std::optional<std::string> gpus;
    std::optional<int> gpus_per_rank;
    std::optional<int> cpus_per_rank;
    bool all_gpus_visible = false;
    std::vector<std::string> bind_to;
    bool bind_strict = false;

    std::string backend = "auto";
    std::string coord_dir;
    bool keep_files = false;
    std::string coord_address;
    std::string interface;
    std::vector<std::string> srun_arguments;

    std::optional<int> stdin_rank = 0;
    bool tag_output = false;
    std::string output_dir;
    std::string report;

    Duration timeout{0};  ///< 0: none
    Duration startup_timeout = std::chrono::minutes(5);
    Duration grace = std::chrono::seconds(5);
    Duration hang_timeout{0};  ///< 0: none
    FailureRules failure;

    bool dry_run = false;
    bool json = false;
    std::string topology;
    bool verbose = false;
    bool trace = false;
    bool quiet = false;

    bool needs_agent = false;          ///< it asks for something that passthrough cannot honour
    std::vector<std::string> notices;  ///< about requests that have no effect
    /// Arguments that make rankrun run this job. They end the srun line, which --dry-run gives to the user.
    std::vector<std::string> words;

    bool counts_ranks() const { return ranks || rank_per_gpu || total; }
    /// The place in `apps` of the one that a rank runs.
    std::size_t app_of(int rank) const;

    void fields(auto& io) {
        io(apps, ranks, rank_per_gpu, total, nodes, node_rank);
        io(gpus, gpus_per_rank, cpus_per_rank, all_gpus_visible, bind_to, bind_strict);
        io(backend, coord_dir, keep_files, coord_address, interface, srun_arguments);
        io(stdin_rank, tag_output, output_dir, report);
        io(timeout, startup_timeout, grace, hang_timeout, failure);
        io(dry_run, json, topology, verbose, trace, quiet, needs_agent, notices, words);
    }
};

}  // namespace rankrun::launcher
