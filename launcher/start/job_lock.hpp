// Shows that a job still has a launcher, to a launcher that can see the job's folder but not reach the job.
// Each holds a shared lock on one file, which the kernel releases however that launcher ends. On a file
// system without locks, nobody ever seems to hold it.
#pragma once

#include <string>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

class JobLock {
public:
    explicit JobLock(std::string path) : path_(std::move(path)) {}
    JobLock(const JobLock&) = delete;
    JobLock& operator=(const JobLock&) = delete;
    /// The last holder removes the file.
    ~JobLock();

    /// Holds it, if no other launcher does.
    bool hold_first();
    void hold();

private:
    bool lock(short kind);

    std::string path_;
    os::UniqueFd file_;
};

}  // namespace rankrun::launcher
