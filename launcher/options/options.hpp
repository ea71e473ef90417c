// The command line, as a value.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "options/values.hpp"

namespace rankrun::launcher {

constexpr int kMostRanksPerLauncher = 16384;
constexpr int kMostRanks = 65536;
constexpr int kMostLaunchers = 4096;

enum class OnFailure : std::uint8_t { abort, restart, shrink, respawn };

struct FailureOptions {
    OnFailure action = OnFailure::abort;
    int max_failures = 3;
    int min_ranks = 1;
    int save_signal = 0;

    bool keeps_survivors() const { return action == OnFailure::shrink || action == OnFailure::respawn; }
};

struct Setting {
    std::string name;
    std::optional<std::string> value;  ///< none: pass the launcher's own on
};

struct Options {
    std::optional<int> ranks;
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
    std::vector<Setting> settings;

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
    FailureOptions failure;

    bool dry_run = false;
    bool json = false;
    std::string topology;
    bool verbose = false;
    bool quiet = false;

    bool needs_agent = false;          ///< an option was given that passthrough cannot honour
    std::vector<std::string> own;      ///< rankrun's arguments as typed, for the launchers that srun starts
    std::vector<std::string> command;  ///< the program and its arguments
    std::vector<std::string> notices;  ///< about options that have no effect
    std::string answer;                ///< for --help and --version: print this and do nothing else

    bool counts_ranks() const { return ranks || rank_per_gpu || total; }
    /// The value that -x gives a variable, or "".
    std::string setting(std::string_view name) const;
};

/// `arguments` are those after the launcher's own name. Throws Error on bad usage.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace rankrun::launcher
