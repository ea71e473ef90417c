// The limits of this process's control groups, version 1 or 2.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

struct CgroupFiles {
    std::string membership = "/proc/self/cgroup";
    std::string mounts = "/sys/fs/cgroup";
};

/// How many CPUs' worth of time this process and its children may use; nothing if there is no quota.
std::optional<double> cpu_quota(const CgroupFiles& files = {});

/// Tells whether the kernel killed for memory. It counts such kills for a whole group, and names no victim;
/// so in a group that is shared with other programs, one of theirs may be taken for the job's.
class MemoryKills {
public:
    explicit MemoryKills(const CgroupFiles& files = {});

    /// True once for each kill since this object was made.
    bool take_one();
    /// " (the limit is 400 MiB)", or "" where there is none and so the machine's own memory ran out.
    std::string limit_text() const;

private:
    std::optional<long long> count() const;

    std::vector<std::string> folders_;
    long long taken_;
};

}  // namespace rankrun::launcher
