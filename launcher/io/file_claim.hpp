// Keeps two jobs from writing to the same file, on one host or on a shared file system.
//
// A job claims a file by locking one byte far beyond the file's end, at an offset that encodes the job's id.
// As a result, any number of the job's own launchers can hold the file, another job can tell who holds it,
// and the kernel drops the claim however a launcher ends. On a file system without locks, every file appears
// to be unclaimed.
#pragma once

#include <string>

namespace rankrun::launcher {

/// Claims the open file until it is closed, and truncates it if `replaced` is set. Throws Error if another
/// job has claimed the file. Only regular files are claimed. This call may block.
void claim_file(int fd, const std::string& path, const std::string& job_id, bool replaced);

/// Throws Error if another job has claimed the file. Neither claims nor creates the file.
void check_unclaimed(const std::string& path, const std::string& job_id);

}  // namespace rankrun::launcher
