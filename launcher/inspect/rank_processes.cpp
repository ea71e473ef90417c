#include "inspect/rank_processes.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <map>
#include <thread>

#include "inspect/nccl_ras.hpp"
#include "inspect/proc_files.hpp"
#include "os/environment.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxTreeSize = 4096;

bool only_waits_for_a_child(const Process& process) {
    return os::matches(process.name, {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "time", "timeout",
                                      "uv", "pixi", "starter*", "appinit", "sinit", "bwrap", "tini"}) ||
           sleeps_in(process.pid) == "do_wait";
}

// A container's runtime starts these beside the program.
bool serves_a_file_system(const Process& process) {
    return os::matches(process.name, {"squashfuse*", "fuse*"});
}

std::optional<std::int64_t> memory_on(const GpuReport& gpu, const ProcessTree& tree) {
    std::optional<std::int64_t> bytes;
    for (const Process& process : tree) {
        if (const auto memory = gpu.use.memory.find(process.pid); memory != gpu.use.memory.end())
            bytes = bytes.value_or(0) + static_cast<std::int64_t>(memory->second);
    }
    return bytes;
}

void add_gpu_use(RankView& view, const RankProcesses& rank, const GpuReports& gpus) {
    std::vector<std::string> numbers;
    for (const auto& [number, gpu] : gpus) {
        const std::optional<std::int64_t> bytes = memory_on(gpu, rank.tree);
        if (rank.gpus.empty() ? !bytes : !rank.gpus.contains(number)) continue;
        numbers.push_back(std::to_string(number));
        if (bytes) view.gpu_bytes = view.gpu_bytes.value_or(0) + *bytes;
        if (gpu.use.utilization)
            view.gpu_percent = std::max(view.gpu_percent.value_or(0), static_cast<int>(*gpu.use.utilization));
    }
    if (view.gpus.empty()) view.gpus = os::join(numbers, ",");
}

}  // namespace

ProcessTree process_tree_of(pid_t root) {
    ProcessTree tree{describe_process(root)};
    if (tree[0].pid == 0) return {};
    // Not every kernel lists a thread's children. The fallback has to read all of /proc.
    if (::access("/proc/thread-self/children", R_OK) != 0) {
        for (Process& process : descendants_of(root)) tree.push_back(std::move(process));
        return tree;
    }
    for (std::size_t i = 0; i < tree.size() && tree.size() < kMaxTreeSize; ++i) {
        for (const pid_t thread : threads_of(tree[i].pid)) {
            const std::string children =
                os::read_text(fmt::format("/proc/{}/task/{}/children", tree[i].pid, thread));
            for (const std::string& pid : os::split(children, ' ')) {
                Process child = describe_process(static_cast<pid_t>(os::parse_integer(pid).value_or(0)));
                if (child.pid != 0 && child.state != 'Z') tree.push_back(std::move(child));
            }
        }
    }
    return tree;
}

std::int64_t memory_of(const ProcessTree& tree) {
    std::int64_t bytes = 0;
    for (const Process& process : tree) bytes += process.rss_bytes;
    return bytes;
}

// A data loader's workers map the same libraries as the process that forked them, so the search prefers the
// match that is nearest to the root.
const Process& worker_of(const ProcessTree& tree) {
    if (tree.size() == 1) return tree[0];
    const Process* worker = nullptr;
    for (const Process& process : tree) {
        if (mapped_file_of(process.pid,
                           {"libmpi*", "libtorch*", "libucp.*", "libnccl*", "libpmix*", "libcuda.*"})
                .empty())
            continue;
        worker = &process;
        if (!only_waits_for_a_child(process)) break;
    }
    if (worker != nullptr) return *worker;
    for (worker = tree.data(); only_waits_for_a_child(*worker);) {
        const Process* heaviest = nullptr;
        for (const Process& child : tree) {
            if (child.parent == worker->pid && !serves_a_file_system(child) &&
                (heaviest == nullptr || child.rss_bytes > heaviest->rss_bytes))
                heaviest = &child;
        }
        if (heaviest == nullptr) break;
        worker = heaviest;
    }
    return *worker;
}

// A rank may have a stray context on another GPU, so its own is the one on which it holds the most memory.
const GpuReport* gpu_of(const RankProcesses& rank, const GpuReports& gpus) {
    const GpuReport* own = nullptr;
    std::int64_t most = 0;
    for (const auto& [number, gpu] : gpus) {
        const std::int64_t bytes =
            memory_on(gpu, rank.tree).value_or(0) + (rank.gpus.contains(number) ? 1 : 0);
        if (bytes > most) own = &gpu;
        most = std::max(most, bytes);
    }
    return own;
}

bool runs_python(pid_t pid) {
    return !mapped_file_of(pid, {"python*", "libpython*"}).empty();
}

std::string state_name(const Process& process) {
    switch (process.state) {
        case 'R': return "running";
        case 'D': return "disk wait";
        case 'T': return "stopped";
        case 't': return "traced";
        case 'S':
        case 'I': return "sleeping";
        default: return "ended";
    }
}

std::vector<RankView> measure(const std::vector<RankProcesses>& ranks, const GpuReports& gpus) {
    std::vector<RankView> views;
    std::map<pid_t, std::pair<Time, std::chrono::nanoseconds>> before;
    for (const RankProcesses& rank : ranks) {
        RankView& view = views.emplace_back(rank.view);
        for (const Process& process : rank.tree)
            before[process.pid] = {Clock::now(), cpu_time_of(process.pid)};
        if (view.pid > 0) view.state = rank.tree.empty() ? "ended" : state_name(worker_of(rank.tree));
        if (rank.tree.empty()) continue;
        view.rss_bytes = memory_of(rank.tree);
        view.ras_address = environment_of_process(worker_of(rank.tree).pid).text(kRasVariable);
        add_gpu_use(view, rank, gpus);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    for (std::size_t i = 0; i < ranks.size(); ++i) {
        for (const Process& process : ranks[i].tree) {
            const auto [then, used] = before[process.pid];
            const auto more = std::max(cpu_time_of(process.pid) - used, std::chrono::nanoseconds(0));
            views[i].cpu_percent += static_cast<int>(more * 100 / (Clock::now() - then));
        }
    }
    return views;
}

}  // namespace rankrun::launcher
