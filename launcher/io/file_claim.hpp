// Keeps two jobs from writing to one file, on one host or on a shared file system.
//
// A job claims a file by locking one byte far beyond its end, at an offset that spells the job's id. So any
// number of the job's own launchers can hold the file, another job can tell whose it is, and the kernel drops
// the claim however a launcher ends. On a file system without locks, no file ever seems to be claimed.
#pragma once

#include <string>

namespace rankrun::launcher {

/// Claims the open file until it is closed, and then empties it if it is to be `replaced`. Throws Error if
/// another job has it. Only regular files are claimed. It may block.
void claim_file(int fd, const std::string& path, const std::string& job_id, bool replaced);

/// Throws the same Error, without claiming or making the file.
void check_unclaimed(const std::string& path, const std::string& job_id);

}  // namespace rankrun::launcher
