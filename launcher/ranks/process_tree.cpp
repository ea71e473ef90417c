// One race is accepted here: a grandchild's pid could be freed and reused between the scan of /proc and the
// signal. For that, the whole pid space would have to wrap around within those milliseconds.
#include "ranks/process_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <algorithm>
#include <array>
#include <bitset>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "os/environment.hpp"
#include "os/text.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {
namespace {

// This set is global, because children belong to the process as a whole. It has a bit for every pid that
// Linux can assign, so it never grows.
std::bitset<std::size_t{1} << 22>& reaped_pids() {
    static std::bitset<std::size_t{1} << 22> pids;
    return pids;
}

std::set<pid_t>& children_aside() {
    static std::set<pid_t> children;
    return children;
}

bool is_spared(const Process& process, const std::vector<Process>& spared) {
    // Being in this process's own group does not spare a process: a rank that reads the terminal is in it
    // too.
    return std::ranges::any_of(spared, [&process](const Process& other) {
        return other.pid == process.pid || (other.group == process.group && other.group != ::getpgrp());
    });
}

std::vector<Process> descendants_not_aside() {
    std::vector<Process> processes = descendants_of(::getpid());
    std::set<pid_t> hidden = children_aside();
    std::erase_if(processes, [&hidden](const Process& process) {
        if (hidden.contains(process.parent)) hidden.insert(process.pid);
        return hidden.contains(process.pid);
    });
    return processes;
}

// A process that keeps forking and exiting has a new pid by the end of any full scan, but that pid is among
// the newest. So this checks only the newest pids, and kills each as soon as it proves to be a descendant.
void kill_newest_descendants(const std::vector<Process>& spared) {
    constexpr int kNewest = 64;
    const auto words = os::split(os::read_text("/proc/loadavg"), ' ');
    const auto last = static_cast<pid_t>(words.empty() ? 0 : std::atoi(words.back().c_str()));
    for (pid_t pid = last; pid > std::max(last - kNewest, 1); --pid) {
        Process above = describe_process(pid);
        while (above.parent > 1 && above.parent != ::getpid() && !is_spared(above, spared))
            above = describe_process(above.parent);
        if (above.parent == ::getpid() && !is_spared(above, spared) && !is_set_aside(above.pid))
            ::kill(pid, SIGKILL);
    }
}

}  // namespace

Process describe_process(pid_t pid) {
    const os::UniqueFd file(::open(fmt::format("/proc/{}/stat", pid).c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 1024> buffer{};
    const ssize_t size = file ? ::read(file.get(), buffer.data(), buffer.size()) : 0;
    const std::string_view text(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    const auto open = text.find('(');
    const auto close = text.rfind(')');  // the name itself may contain parentheses
    if (open == std::string_view::npos || close == std::string_view::npos) return {};

    Process process{.pid = pid, .name = std::string(text.substr(open + 1, close - open - 1))};
    std::string_view fields = text.substr(close + 1);
    for (int field = 3; field <= 39 && fields.size() > 1; ++field) {  // numbered as in proc(5)
        fields.remove_prefix(1);
        const std::string_view value = fields.substr(0, fields.find(' '));
        fields.remove_prefix(value.size());
        const long long number = os::parse_integer(value).value_or(0);
        if (field == 3) process.state = value[0];
        if (field == 12) process.major_faults = number;
        if (field == 22) process.start_ticks = number;
        if (field == 39) process.last_cpu = static_cast<int>(number);
        if (field == 24) process.rss_bytes = number * ::getpagesize();
        if (field == 4) process.parent = static_cast<pid_t>(number);
        if (field == 5) process.group = static_cast<pid_t>(number);
        if (field == 32 || field == 34) process.handled_signals |= static_cast<std::uint64_t>(number);
        if (field == 33) process.ignored_signals = static_cast<std::uint64_t>(number);
    }
    return process;
}

std::vector<pid_t> threads_of(pid_t pid) {
    std::vector<pid_t> threads;
    std::error_code gone;
    for (std::filesystem::directory_iterator each(fmt::format("/proc/{}/task", pid), gone), end;
         !gone && each != end; each.increment(gone))
        threads.push_back(std::atoi(each->path().filename().c_str()));
    return threads;
}

std::string program_name_of(pid_t pid) {
    std::error_code ignored;
    return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), ignored).filename();
}

std::string mapped_file_of(pid_t pid, os::Patterns names) {
    std::ifstream maps(fmt::format("/proc/{}/maps", pid));
    for (std::string line; std::getline(maps, line);) {
        const std::size_t path = line.find('/');
        if (path != std::string::npos && os::matches(line.substr(line.rfind('/') + 1), names))
            return line.substr(path);
    }
    return "";
}

std::vector<Process> descendants_of(pid_t root) {
    std::multimap<pid_t, Process> by_parent;
    if (DIR* const folder = ::opendir("/proc")) {
        while (const dirent* const entry = ::readdir(folder)) {
            const auto pid = os::parse_integer(entry->d_name);
            const Process process = pid ? describe_process(static_cast<pid_t>(*pid)) : Process{};
            if (process.pid != 0) by_parent.emplace(process.parent, process);
        }
        ::closedir(folder);
    }
    std::vector<Process> found;
    const auto adopt = [&](pid_t parent) {
        while (auto child = by_parent.extract(parent)) found.push_back(std::move(child.mapped()));
    };
    adopt(root);
    for (std::size_t i = 0; i < found.size(); ++i) adopt(found[i].pid);
    return found;
}

std::vector<pid_t> handlers_of(pid_t root, int signal, bool bash_has_no_trap, bool was_made_to_ignore) {
    const auto handles = [&](const Process& process) {
        return process.handles(signal) && !(bash_has_no_trap && program_name_of(process.pid) == "bash");
    };
    const Process program = describe_process(root);
    if (handles(program)) return {root};
    if (program.ignores(signal) && !was_made_to_ignore) return {};
    std::vector<pid_t> wrappers{root}, receivers;
    for (const Process& process : descendants_of(root)) {
        if (std::ranges::count(wrappers, process.parent) == 0) continue;
        (handles(process) ? receivers : wrappers).push_back(process.pid);
    }
    return receivers;
}

bool supervises_ranks() {
    int is_subreaper = 0;
    return ::prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0 && is_subreaper != 0;
}

void set_aside(pid_t child) {
    children_aside().insert(child);
}

void take_back(pid_t child) {
    children_aside().erase(child);
}

bool is_set_aside(pid_t pid) {
    return children_aside().contains(pid);
}

void kill_set_aside(pid_t child) {
    if (is_set_aside(child)) ::kill(-child, SIGKILL);
}

void reap_set_aside(std::chrono::milliseconds limit) {
    for (const pid_t child : std::exchange(children_aside(), {})) reap_within(child, limit);
}

bool has_children() {
    siginfo_t info{};
    if (children_aside().empty()) return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
    // A child stays listed until this process reaps it, so neither list can miss one. Some kernels lack the
    // first.
    const auto children =
        os::split(os::read_text(fmt::format("/proc/self/task/{}/children", ::getpid())), ' ');
    if (children.empty()) return !descendants_not_aside().empty();
    return !std::ranges::all_of(children,
                                [](const std::string& pid) { return is_set_aside(std::stoi(pid)); });
}

pid_t reap_child(pid_t wanted, int* status, int flags, rusage* usage) {
    const pid_t pid = ::wait4(wanted, status, flags, usage);
    if (pid > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status))) {
        reaped_pids().set(static_cast<std::size_t>(pid));
        take_back(pid);
    }
    return pid;
}

void reap_within(pid_t wanted, std::chrono::milliseconds limit) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    for (pid_t pid = 0; pid >= 0 && std::chrono::steady_clock::now() < deadline;) {
        pid = ::waitpid(wanted, nullptr, WNOHANG);
        if (pid == 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
}

bool was_reaped(pid_t pid) {
    return reaped_pids().test(static_cast<std::size_t>(pid));
}

std::vector<Process> own_descendants() {
    return has_children() ? descendants_not_aside() : std::vector<Process>{};
}

std::vector<Process> kill_own_descendants() {
    if (!has_children()) return {};
    std::vector<Process> doomed = own_descendants();
    for (const Process& process : doomed) ::kill(process.pid, SIGKILL);
    kill_newest_descendants({});
    return doomed;
}

std::vector<Process> kill_descendants(std::chrono::milliseconds limit, const std::vector<Process>& spared) {
    children_aside().clear();
    const auto deadline = std::chrono::steady_clock::now() + limit;
    for (;;) {
        for (int status = 0; reap_child(-1, &status, WNOHANG | __WALL) > 0;) {
        }
        std::vector<Process> doomed;
        std::set<pid_t> safe;
        for (Process& process : own_descendants()) {
            if (safe.contains(process.parent) || is_spared(process, spared)) {
                safe.insert(process.pid);
            } else {
                ::kill(process.pid, SIGKILL);
                doomed.push_back(std::move(process));
            }
        }
        // A scan can miss a process that forks and exits while the scan runs, but has_children() cannot.
        const bool done = doomed.empty() && (!spared.empty() || !has_children());
        if (done || std::chrono::steady_clock::now() > deadline) return doomed;
        kill_newest_descendants(spared);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

std::string unkillable_text(const std::vector<Process>& stuck) {
    std::string names;
    for (const Process& process : stuck) {
        names += fmt::format("{}{} ({})", names.empty() ? "" : ", ", process.pid, process.name);
    }
    return fmt::format("SIGKILL did not end pid {}; look for a stuck driver or file system", names);
}

}  // namespace rankrun::launcher
