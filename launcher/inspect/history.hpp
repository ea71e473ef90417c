// The history of a job, reconstructed from the lines of its --report file, and its formatting as tables.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "job/proc_id.hpp"

namespace rankrun::launcher {

constexpr std::size_t kMaxComparedNodes = 1024;

/// Times are in Unix seconds. Whatever the report does not contain is left empty.
struct History {
    /// One process of a rank.
    struct Run {
        ProcId id;
        int attempt = 0;
        std::string host, gpus, cpus, numa, nics;
        double start = 0;
        std::optional<double> end, wall, user, system;
        std::optional<std::int64_t> rss_bytes, gpu_bytes;
        std::optional<int> code;
        std::string failure;  ///< set if the failure was blamed on this process
        bool is_service = false;
    };
    /// An event that affected the whole job, a node or a GPU.
    struct Moment {
        double time = 0;
        std::string label, detail;
    };
    using Pair = std::pair<std::string, std::string>;  ///< two hosts, of which the first ran rank 0
    struct PairResult {
        int code = 0;
        std::optional<double> value;
        std::vector<std::string> tries;  ///< the outcome of each, as text
    };

    std::string job_id, slurm_job_id, command, cwd, options, default_options, versions;
    double start = 0, end = 0;
    std::optional<int> code;
    std::string detail;
    std::vector<Run> runs;
    std::vector<Moment> moments;

    // These fields are set under --each-pair and --each-node. The latter has pairs of each host with itself.
    bool of_nodes = false;
    std::vector<std::string> hosts, suspects;
    std::string metric;
    bool lower_is_better = false;
    std::map<Pair, PairResult> pairs;  ///< each pair's best result over all its tries
    std::set<Pair> poor;
    std::optional<double> typical;

    /// Adds one line to the history. Returns false if it is not a report line. Throws Error if the report has
    /// a later version than this rankrun can read.
    bool read_line(std::string_view line);
    /// Returns the result of a pair. Falls back to the same hosts in the opposite order, and then to null.
    const std::pair<const Pair, PairResult>* result_of(const std::string& first,
                                                       const std::string& second) const;

    std::map<ProcId, std::size_t> latest;  ///< for each rank, the index of its latest entry in `runs`
};

/// Returns how the job ended, such as "with code 1 after 2.50 s: <reason>".
std::string ending_text(const History& history);
/// Returns a table with one line for each run, in rank order.
std::string ranks_table(const History& history, const std::string& indent = "");
/// Returns the results of the pairs or the nodes, followed by a line that explains how to read them.
std::string comparison_table(const History& history);
/// Formats a value as in "1.25" or "12500": with three or more significant digits, and without an exponent in
/// the range that benchmarks print.
std::string figure_text(double value);

}  // namespace rankrun::launcher
