// MPICH and UCX give their shared-memory files and segments names that no launcher can choose, and remove
// them only when a job starts or ends in good order.
#pragma once

#include <chrono>

namespace rankrun::launcher {

/// Removes those that this user made after `since`, and that no process holds. A segment must also be the
/// work of a process that this one has reaped; a file does not say who made it.
void remove_mpi_leftovers(std::chrono::system_clock::time_point since);

}  // namespace rankrun::launcher
