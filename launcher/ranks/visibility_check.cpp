#include "ranks/visibility_check.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "link/addresses.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

// Reading a process's maps can slow it down, so other programs than Python are left alone.
bool has_loaded_pytorch(pid_t pid) {
    return program_name_of(pid).starts_with("python") &&
           !mapped_file_of(pid, {"libtorch_python.so*"}).empty();
}

// Returns a busy GPU of another rank on which these processes hold memory, if they hold none on `own`.
std::optional<int> foreign_gpu_of(const std::set<pid_t>& processes, const std::set<int>& own,
                                  const std::map<int, placement::GpuUse>& use) {
    std::optional<int> foreign;
    for (const auto& [gpu, each] : use) {
        const auto is_ours = [&processes](const auto& holder) { return processes.contains(holder.first); };
        if (std::ranges::none_of(each.memory, is_ours)) continue;
        if (own.contains(gpu)) return std::nullopt;
        if (each.utilization.value_or(0) > 0) foreign = gpu;
    }
    return foreign;
}

}  // namespace

std::string VisibilityCheck::look(const std::vector<Rank>& ranks,
                                  const std::map<int, placement::GpuUse>& use) {
    constexpr auto kPatience = std::chrono::seconds(5);
    const std::vector<Process> descendants = descendants_of(0);
    const std::map<int, Time> earlier = std::exchange(misplaced_since_, {});
    for (const Rank& rank : ranks) {
        std::set<pid_t> processes{rank.pid};
        for (const Process& process : descendants) {
            if (processes.contains(process.parent)) processes.insert(process.pid);
        }
        if (rank.guess == GpuVisibility::own) {
            if (std::ranges::none_of(processes, has_loaded_pytorch)) continue;
            return fmt::format(
                "rank {} on {} has loaded PyTorch, but sees only its own GPU, since its command showed no "
                "sign of PyTorch. "
                "Give --gpu-visibility all, as most PyTorch programs need, or --gpu-visibility own if the "
                "program uses device 0 in every rank",
                rank.rank, host_name());
        }
        const std::optional<int> gpu = foreign_gpu_of(processes, rank.gpus, use);
        if (!gpu || rank.gpus.empty()) continue;
        const Time since = earlier.contains(rank.rank) ? earlier.at(rank.rank) : Clock::now();
        misplaced_since_[rank.rank] = since;
        if (Clock::now() - since < kPatience) continue;
        return fmt::format(
            "rank {} on {} computes on GPU {}, while its own GPU {} stays idle. It sees all of the job's "
            "GPUs, since it was taken for a PyTorch program. "
            "Give --gpu-visibility own if the program uses device 0 in every rank, or --gpu-visibility all "
            "if this is intended",
            rank.rank, host_name(), *gpu, *rank.gpus.begin());
    }
    return "";
}

Duration VisibilityCheck::pause() const {
    constexpr Duration kShortest{250}, kLongest = std::chrono::minutes(1), kWhileInDoubt{1000};
    if (!misplaced_since_.empty()) return kWhileInDoubt;
    return std::clamp(std::chrono::duration_cast<Duration>(Clock::now() - began_) / 8, kShortest, kLongest);
}

}  // namespace rankrun::launcher
