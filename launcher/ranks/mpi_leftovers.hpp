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

/// Notes the files of MPICH 5, whose names hold a hash of the job's name in PMI.
void note_mpich_world(const std::string& pmi_name, const std::string& folder);

/// Notes the file of MPICH 4, if this value in PMI is its path in hexadecimal.
void note_mpich_path(std::string_view value, const std::string& folder);

/// Removes those that are noted in `folder`, unless a process still holds them.
void remove_mpi_files(const std::string& folder);

/// Removes the unused segments that processes made after `since`, if this one has reaped those.
void remove_mpi_segments(std::chrono::system_clock::time_point since);

}  // namespace rankrun::launcher
