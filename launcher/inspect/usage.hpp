// Measures what a rank uses during a look, and finds the circumstances that may slow it down.
#pragma once

#include "inspect/rank_processes.hpp"

namespace rankrun::launcher {

/// A rank's counters, or how much they have grown.
struct ResourceUse {
    std::chrono::nanoseconds time{};
    // These cover all of its processes.
    std::chrono::nanoseconds cpu{};
    std::int64_t io_bytes = 0, rss_bytes = 0;
    // These cover its worker, or only that process's main thread.
    std::chrono::nanoseconds awaiting_cpu{};
    std::int64_t major_faults = 0, writes = 0, written_bytes = 0;

    static ResourceUse of(const ProcessTree& tree, pid_t worker);
    ResourceUse since(const ResourceUse& before) const;
    /// Writes of up to 8 bytes do not count, since libraries wake their threads with those.
    bool has_printed() const { return written_bytes > 8 * writes; }
};

class HandicapFinder {
public:
    /// `ranks` are all of the job's ranks on this host.
    HandicapFinder(const std::vector<RankProcesses>& ranks, const GpuReports& gpus);

    /// `share_on_disk` is as in SampledThread.
    std::vector<Handicap> find(const RankProcesses& rank, pid_t worker, const ResourceUse& used,
                               double share_on_disk);

private:
    void add_gpu_handicaps(const GpuReport& gpu, const placement::IdSet& cpus,
                           std::vector<Handicap>& found) const;
    std::string rival_on(const placement::IdSet& cpus);

    const GpuReports& gpus_;
    std::set<pid_t> own_;
    std::optional<std::vector<Process>> running_;  // those of other jobs, read when first needed
};

}  // namespace rankrun::launcher
