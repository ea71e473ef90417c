// Removes the shared-memory files and segments that MPICH and UCX leave behind. A launcher cannot choose
// their names, and the libraries remove them only when a job starts or ends cleanly.
//
// A file does not record who created it. So a file counts as the job's only if one of the job's processes was
// seen to hold it, or if its name is derived from the job's name. Each such file is recorded in one of the
// job's folders, where whichever process cleans up can find it. A record is a symbolic link, either from the
// file's name to its inode number, or from a prefix of file names to "*".
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace rankrun::launcher {

/// Records the MPI files that were created after `since` and that this process's descendants currently hold.
void note_mpi_files(std::chrono::system_clock::time_point since, const std::string& folder);

/// Records the files that MPICH is about to create. MPICH 5 names its files after a hash of the job's PMI
/// name. MPICH 4 picks random names, but holds each file from its creation until its removal. So an MPICH 4
/// file that was created after this call, and that no process holds, was left by a rank that died.
void note_mpich_world(const std::string& pmi_name, const std::string& folder);

/// Drops the record for MPICH 4. Call this if every rank has finalized, since none can have left such a file
/// then.
void forget_mpich_4(const std::string& folder);

/// Removes the files that are recorded in `folder`, except those that a process still holds.
void remove_mpi_files(const std::string& folder);

/// Removes the unattached System V segments that were created after `since` by processes that this process
/// has reaped.
void remove_mpi_segments(std::chrono::system_clock::time_point since);

/// The OpenMP libraries of LLVM and Intel, which PyTorch and MKL use, keep a file in /dev/shm for each
/// process, and leave it behind if the process is killed. This removes those that are younger than `since`,
/// and whose process is gone.
void remove_openmp_files(std::chrono::system_clock::time_point since);

}  // namespace rankrun::launcher
