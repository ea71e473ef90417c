// The process's single connection to a PMIx server, with a deadline on every call.
//
// PMIx's blocking calls have no working timeout, so they run on a thread that can be abandoned.
//
// The connection stays open until the process exits. When a client finalizes, the server removes it from the
// fences that faster peers have already entered. Finalizing and then initializing again, here or in MPI_Init,
// would race with those fences.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rankrun/bootstrap.hpp"
#include "wait.hpp"

namespace rankrun::bootstrap::pmix {

/// Connects unless already connected, and returns the rank and job size. Throws PmixUnusable if there is no
/// server.
Identity attach(const Wait& wait);
/// Finalizes PMIx immediately instead of at exit.
void detach() noexcept;

/// Runs `work` on another thread, where it may make the blocking calls below. Returns false if the deadline
/// passed. In that case `work` may still be running, so it must own everything that it touches, and every
/// later run() in this process throws.
bool run(std::function<void()> work, const Wait& wait);

/// Returns a round number that this process has not used before.
unsigned next_round();
/// Puts a value and commits it.
void publish(const std::string& key, const std::string& value);
/// Runs a fence over all ranks. Under Slurm, a fence synchronizes across nodes only if it collects data.
void fence(bool collects = true);
std::string fetch(int rank, const std::string& key);

/// Returns the other ranks whose `key` cannot be fetched before the deadline.
std::vector<int> ranks_without(const std::string& key, const Wait& wait);

}  // namespace rankrun::bootstrap::pmix
