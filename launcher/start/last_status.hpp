// Carries a job's final status from the child that runs the job to the process that the user started, which
// outlives it. That process needs the status for --requeue-on and --notify.
#pragma once

#include "job/role.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

class LastStatus {
public:
    /// Call this before forking. Until then, store() does nothing.
    void open();
    bool is_open() const { return static_cast<bool>(file_); }
    /// Only the first status is kept.
    void store(const JobStatus& status) const;
    /// Returns an empty status if none was stored.
    JobStatus load() const;

private:
    os::UniqueFd file_;
};

}  // namespace rankrun::launcher
