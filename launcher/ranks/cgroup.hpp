// Reads the CPU and memory limits of this process's control groups, version 1 or 2.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

struct CgroupFiles {
    std::string membership = "/proc/self/cgroup";
    std::string mounts = "/sys/fs/cgroup";
};

/// Returns how many CPUs' worth of time this process and its children may use, or nothing if there is no
/// quota.
std::optional<double> cpu_quota(const CgroupFiles& files = {});

/// Returns how many more bytes this process and its children can use before the machine or a cgroup runs out.
/// Cached files count as free.
long long memory_headroom(const CgroupFiles& files = {});

/// Detects out-of-memory kills. The kernel counts them for a whole cgroup and does not name the victim. So if
/// the cgroup is shared with other programs, a kill of one of their processes may be blamed on the job.
class MemoryKills {
public:
    explicit MemoryKills(const CgroupFiles& files = {});

    /// Returns true once for each kill that has happened since this object was created.
    bool take_one();
    /// Returns text such as " (the limit is 400 MiB)". Returns "" if there is no limit, which means that the
    /// machine itself ran out of memory.
    std::string limit_text() const;

private:
    std::optional<long long> count() const;

    std::vector<std::string> folders_;
    long long taken_;
};

}  // namespace rankrun::launcher
