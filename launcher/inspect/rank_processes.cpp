#include "inspect/rank_processes.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "os/environment.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxTreeSize = 4096;

bool maps_one_of(pid_t pid, os::Patterns files) {
    std::ifstream maps(fmt::format("/proc/{}/maps", pid));
    for (std::string line; std::getline(maps, line);) {
        if (os::matches(line.substr(line.rfind('/') + 1), files)) return true;
    }
    return false;
}

bool only_waits_for_a_child(const Process& process) {
    return os::matches(process.name,
                       {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "time", "timeout"}) ||
           sleeps_in(process.pid) == "do_wait";
}

std::chrono::nanoseconds cpu_time(pid_t pid) {
    clockid_t clock = 0;
    timespec time{};
    if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return {};
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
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
        const std::string threads = fmt::format("/proc/{}/task/", tree[i].pid);
        std::error_code gone;
        for (std::filesystem::directory_iterator thread(threads, gone), end; !gone && thread != end;
             thread.increment(gone)) {
            for (const std::string& pid : os::split(os::read_text(thread->path() / "children"), ' ')) {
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
        if (!maps_one_of(process.pid,
                         {"libmpi*", "libtorch*", "libucp.*", "libnccl*", "libpmix*", "libcuda.*"}))
            continue;
        worker = &process;
        if (!only_waits_for_a_child(process)) break;
    }
    if (worker != nullptr) return *worker;
    for (worker = tree.data(); only_waits_for_a_child(*worker);) {
        const Process* heaviest = nullptr;
        for (const Process& child : tree) {
            if (child.parent == worker->pid && (heaviest == nullptr || child.rss_bytes > heaviest->rss_bytes))
                heaviest = &child;
        }
        if (heaviest == nullptr) break;
        worker = heaviest;
    }
    return *worker;
}

bool runs_python(pid_t pid) {
    return maps_one_of(pid, {"python*", "libpython*"});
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

std::string sleeps_in(pid_t pid) {
    const std::string function = os::read_text(fmt::format("/proc/{}/wchan", pid));
    return function == "0" ? "" : function;
}

std::vector<ProcessTree> measure(std::vector<RankView>& ranks) {
    std::vector<ProcessTree> trees;
    std::map<pid_t, std::pair<Time, std::chrono::nanoseconds>> before;
    for (RankView& rank : ranks) {
        const ProcessTree& tree =
            trees.emplace_back(rank.pid > 0 ? process_tree_of(rank.pid) : ProcessTree());
        for (const Process& process : tree) before[process.pid] = {Clock::now(), cpu_time(process.pid)};
        if (rank.pid > 0) rank.state = tree.empty() ? "ended" : state_name(worker_of(tree));
        rank.rss_bytes = memory_of(tree);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    for (std::size_t i = 0; i < ranks.size(); ++i) {
        for (const Process& process : trees[i]) {
            const auto [then, used] = before[process.pid];
            const auto more = std::max(cpu_time(process.pid) - used, std::chrono::nanoseconds(0));
            ranks[i].cpu_percent += static_cast<int>(more * 100 / (Clock::now() - then));
        }
    }
    return trees;
}

}  // namespace rankrun::launcher
