// This process's one connection to a PMIx server, with a deadline on every call.
//
// PMIx's blocking calls have no deadline that works, so they run on a thread that can be left behind. The
// connection stays open until the process exits: a server takes a client that finalizes out of the fences
// that faster peers have begun, so finalizing and initialising again, here or in MPI_Init, would be a race.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rankrun/bootstrap.hpp"
#include "wait.hpp"

namespace rankrun::bootstrap::pmix {

/// Connects, unless that has been done. Throws PmixUnusable if there is no server.
Identity attach(const Wait& wait);
/// Finalizes now rather than at exit.
void detach() noexcept;

/// Runs `work`, which may make the blocking calls below. False if the deadline passed: the work then goes on
/// or not, so it must own all that it touches, and no more can be run in this process.
bool run(std::function<void()> work, const Wait& wait);

/// A number that no earlier round of this process had.
unsigned next_round();
/// Puts and commits.
void publish(const std::string& key, const std::string& value);
/// Slurm's is a barrier across nodes only if it collects data.
void fence(bool collects = true);
std::string fetch(int rank, const std::string& key);

/// The other ranks whose `key` cannot be had before the deadline.
std::vector<int> ranks_without(const std::string& key, const Wait& wait);

}  // namespace rankrun::bootstrap::pmix
