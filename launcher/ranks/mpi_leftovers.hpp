// MPICH and UCX give their shared-memory files and segments names that no launcher can choose, and remove
// them only when a job starts or ends in good order.
//
// A file does not say who made it. So it counts as a job's only if one of the job's processes was seen to
// hold it, or if its name is derived from the job's. That is noted in a folder of the job's, so that whoever
// cleans up can read it: as a symbolic link from the file's name to its inode number, or from the start of
// names to "*".
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace rankrun::launcher {

/// Notes those that were made after `since` and that this process's descendants hold now. `folder` is called
/// only if there are any.
void note_mpi_files(std::chrono::system_clock::time_point since, const std::function<std::string()>& folder);

/// Notes the files that MPICH is about to make. Those of MPICH 5 are named by a hash of the job's name in
/// PMI. MPICH 4 picks random names, and holds each file from when it makes it until it removes it. So one
/// that was made after this call, and that no process holds, was left by a rank that died.
void note_mpich_world(const std::string& pmi_name, const std::string& folder);

/// Call this if every rank has finalized. None of them can have left a file of MPICH 4 then.
void forget_mpich_4(const std::string& folder);

/// Removes those that are noted in `folder`, unless a process still holds them.
void remove_mpi_files(const std::string& folder);

/// Removes the unused segments that processes made after `since`, if this one has reaped those.
void remove_mpi_segments(std::chrono::system_clock::time_point since);

}  // namespace rankrun::launcher
