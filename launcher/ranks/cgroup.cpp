#include "ranks/cgroup.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/environment.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

// Returns the folders of this process's cgroup and all of its ancestors, innermost first. In a container, the
// first few may not exist.
std::vector<std::string> folders_of(const std::string& controller, const CgroupFiles& files) {
    std::string mount, path;
    // A line looks like "4:cpu,cpuacct:/a/b".
    for (const std::string& line : os::split(os::read_text(files.membership), '\n')) {
        const auto first = line.find(':'), second = line.find(':', first + 1);
        const std::string names = ',' + line.substr(first + 1, second - first - 1) + ',';
        const bool own_tree = names.find(',' + controller + ',') != std::string::npos;
        if (!own_tree && names != ",,") continue;
        mount = files.mounts + (own_tree ? '/' + controller : "");
        path = line.substr(second + 1);
        if (own_tree) break;
    }
    std::vector<std::string> folders;
    if (!mount.empty()) folders.push_back(mount);
    for (const std::string& name : os::split(path, '/')) folders.push_back(folders.back() + '/' + name);
    std::reverse(folders.begin(), folders.end());
    return folders;
}

// Returns the numbers on a file's first line. "No limit" is written as "max" or -1, and is returned as -1.
std::vector<long long> numbers_in(const std::string& file) {
    const std::string text = os::read_text(file);
    std::vector<long long> numbers;
    for (const std::string& word : os::split(text.substr(0, text.find('\n')), ' '))
        numbers.push_back(os::parse_integer(word).value_or(-1));
    return numbers;
}

}  // namespace

std::optional<double> cpu_quota(const CgroupFiles& files) {
    std::optional<double> least;
    for (const std::string& folder : folders_of("cpu", files)) {
        std::vector<long long> share = numbers_in(folder + "/cpu.max");
        if (share.empty()) share = numbers_in(folder + "/cpu.cfs_quota_us");
        if (share.empty() || share[0] <= 0) continue;
        const auto period = share.size() > 1 ? share : numbers_in(folder + "/cpu.cfs_period_us");
        if (period.empty() || period.back() <= 0) continue;
        const double cpus = static_cast<double>(share[0]) / static_cast<double>(period.back());
        least = std::min(cpus, least.value_or(cpus));
    }
    return least;
}

long long memory_headroom(const CgroupFiles& files) {
    const auto value_in = [](const std::string& file, std::string_view key) -> std::optional<long long> {
        for (const std::string& line : os::split(os::read_text(file), '\n')) {
            if (line.starts_with(key)) return std::atoll(line.c_str() + key.size());
        }
        return std::nullopt;
    };
    long long least = value_in("/proc/meminfo", "MemAvailable:").value_or(1LL << 40) << 10;
    for (const std::string& folder : folders_of("memory", files)) {
        std::vector<long long> limit = numbers_in(folder + "/memory.max");
        const bool is_v1 = limit.empty();
        if (is_v1) limit = numbers_in(folder + "/memory.limit_in_bytes");
        if (limit.empty() || limit[0] < 0) continue;
        const std::string stat = folder + "/memory.stat";
        least = std::min(least, limit[0] - value_in(stat, is_v1 ? "total_rss " : "anon ").value_or(0) -
                                    value_in(stat, is_v1 ? "total_shmem " : "shmem ").value_or(0));
    }
    return least;
}

MemoryKills::MemoryKills(const CgroupFiles& files)
    : folders_(folders_of("memory", files)), taken_(count().value_or(0)) {}

std::optional<long long> MemoryKills::count() const {
    constexpr std::string_view kKey = "oom_kill ";
    for (const std::string& folder : folders_) {
        for (const char* const file : {"/memory.events", "/memory.oom_control"}) {
            for (const std::string& line : os::split(os::read_text(folder + file), '\n')) {
                if (line.starts_with(kKey)) return os::parse_integer(line.substr(kKey.size()));
            }
        }
    }
    return std::nullopt;
}

bool MemoryKills::take_one() {
    if (count().value_or(0) <= taken_) return false;
    ++taken_;
    return true;
}

std::string MemoryKills::limit_text() const {
    constexpr long long kNoLimit = 1LL << 62;  // cgroup v1 shows "no limit" as a little under 2^63
    long long least = kNoLimit;
    for (const std::string& folder : folders_) {
        for (const char* const file : {"/memory.max", "/memory.limit_in_bytes"}) {
            for (const long long bytes : numbers_in(folder + file))
                least = bytes < 0 ? least : std::min(least, bytes);
        }
    }
    return least == kNoLimit ? "" : fmt::format(" (the limit is {} MiB)", least >> 20);
}

}  // namespace rankrun::launcher
