#include "inspect/usage.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>

#include "inspect/proc_files.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

// A rank is held back by something if that takes at least this part of its time.
constexpr double kLeastShare = 0.08;

std::string process_text(const Process& process) {
    return fmt::format("pid {} ({})", process.pid, printable(process.name));
}

}  // namespace

ResourceUse ResourceUse::of(const ProcessTree& tree, pid_t worker) {
    ResourceUse use{.time = Clock::now().time_since_epoch()};
    for (const Process& process : tree) {
        const ProcFields io(process.pid, "io");
        const Process now = describe_process(process.pid);
        use.cpu += cpu_time_of(process.pid);
        use.io_bytes += io.number("rchar") + io.number("wchar");
        use.rss_bytes += now.rss_bytes;
        if (process.pid == worker) use.major_faults = now.major_faults;
    }
    const ProcFields io(worker, "io", worker);
    use.writes = io.number("syscw");
    use.written_bytes = io.number("wchar");
    const std::vector<std::string> times =
        os::split(os::read_text(fmt::format("/proc/{}/schedstat", worker)), ' ');
    if (times.size() > 1)
        use.awaiting_cpu = std::chrono::nanoseconds(os::parse_integer(times[1]).value_or(0));
    return use;
}

ResourceUse ResourceUse::since(const ResourceUse& before) const {
    return {time - before.time,
            cpu - before.cpu,
            io_bytes - before.io_bytes,
            rss_bytes - before.rss_bytes,
            awaiting_cpu - before.awaiting_cpu,
            major_faults - before.major_faults,
            writes - before.writes,
            written_bytes - before.written_bytes};
}

HandicapFinder::HandicapFinder(const std::vector<RankProcesses>& ranks, const GpuReports& gpus)
    : gpus_(gpus) {
    for (const RankProcesses& rank : ranks) {
        for (const Process& process : rank.tree) own_.insert(process.pid);
    }
}

std::vector<Handicap> HandicapFinder::find(const RankProcesses& rank, pid_t worker, const ResourceUse& used,
                                           double share_on_disk) {
    using Kind = Handicap::Kind;
    std::vector<Handicap> found;
    const ProcFields status(worker, "status");
    if (status.text("Cpus_allowed_list").empty()) return found;
    const auto cpus = placement::IdSet::parse(status.text("Cpus_allowed_list"));
    if (const GpuReport* const gpu = gpu_of(rank, gpus_)) add_gpu_handicaps(*gpu, cpus, found);
    if (const double share = std::chrono::duration<double>(used.awaiting_cpu) / used.time;
        share >= kLeastShare)
        found.push_back({Kind::shared_cores, fmt::format("it waits for a core {:.0f}% of the time{}",
                                                         100 * share, rival_on(cpus))});
    const std::int64_t swapped = status.number("VmSwap") << 10;
    if (swapped > 0 && used.major_faults > 0) {
        found.push_back(
            {Kind::swapping, fmt::format("it is swapping, with {} swapped out", bytes_text(swapped))});
    } else if (share_on_disk >= kLeastShare) {
        found.push_back({Kind::io, fmt::format("it waits for I/O {:.0f}% of the time", 100 * share_on_disk)});
    }
    return found;
}

void HandicapFinder::add_gpu_handicaps(const GpuReport& gpu, const placement::IdSet& cpus,
                                       std::vector<Handicap>& found) const {
    using Kind = Handicap::Kind;
    if (!gpu.status.throttled_by.empty())
        found.push_back({Kind::throttled_gpu, "its GPU is throttled by " + gpu.status.throttled_by});
    if (!gpu.near_cpus.empty() && !cpus.intersects(gpu.near_cpus))
        found.push_back({Kind::far_cores, fmt::format("it runs on CPUs {}, and its GPU is near CPUs {}",
                                                      cpus.text(), gpu.near_cpus.text())});
    // The driver gives the host's pids. If it names none of the job's, they are those of another namespace.
    const auto is_own = [this](const auto& user) { return own_.contains(user.first); };
    const auto other = std::ranges::find_if_not(gpu.use.memory, is_own);
    if (other == gpu.use.memory.end() || std::ranges::none_of(gpu.use.memory, is_own)) return;
    const Process process = describe_process(other->first);
    found.push_back({Kind::shared_gpu,
                     "its GPU is also used by " +
                         (process.pid != 0 ? process_text(process) : fmt::format("pid {}", other->first))});
}

std::string HandicapFinder::rival_on(const placement::IdSet& cpus) {
    if (!running_) {
        running_ = descendants_of(0);
        std::erase_if(*running_, [this](const Process& process) {
            return process.state != 'R' || own_.contains(process.pid) || process.name.starts_with("rankrun");
        });
    }
    const auto rival = std::ranges::find_if(
        *running_, [&cpus](const Process& each) { return cpus.contains(each.last_cpu); });
    return rival == running_->end() ? "" : ", and shares its cores with " + process_text(*rival);
}

}  // namespace rankrun::launcher
