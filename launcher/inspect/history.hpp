// What a report tells, gathered from its lines.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "job/proc_id.hpp"

namespace rankrun::launcher {

constexpr std::size_t kMaxPairedNodes = 1024;

/// Times are Unix seconds. What a report does not say is left empty.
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
        std::string failure;  ///< if it was blamed
    };
    /// Something that befell the whole job, a node or a GPU.
    struct Moment {
        double time = 0;
        std::string label, detail;
    };
    using Pair = std::pair<std::string, std::string>;  ///< the first had rank 0
    struct PairResult {
        int code = 0;
        std::optional<double> value;
    };

    std::string job_id, slurm_job_id, command, cwd, options, versions;
    double start = 0, end = 0;
    std::optional<int> code;
    std::string detail;
    std::vector<Run> runs;
    std::vector<Moment> moments;

    // Under --each-pair.
    std::vector<std::string> hosts, suspects;
    std::string metric;
    bool lower_is_better = false;
    std::map<Pair, PairResult> pairs;  ///< the best of each one's tries
    std::set<Pair> poor;
    std::optional<double> typical;

    /// False if it is no line of a report. Throws Error if it is of a later version.
    bool read_line(std::string_view line);
    /// The result with these two the other way round stands in, if there is none; else null.
    const std::pair<const Pair, PairResult>* result_of(const std::string& first,
                                                       const std::string& second) const;

    std::map<ProcId, std::size_t> latest;  ///< each rank's place in `runs`
};

/// "with code 1 after 2.50 s: why".
std::string ending_text(const History& history);
/// A line for each run, in rank order.
std::string ranks_table(const History& history, const std::string& indent = "");
/// The matrix, with a line on how to read it.
std::string pairs_table(const History& history);
/// "1.25", "12500": three or more figures, and no exponent for what benchmarks print.
std::string figure_text(double value);

}  // namespace rankrun::launcher
