// Folds several stack samples of a process into one short description of where it is. This does no I/O.
//
// Libraries such as MPI spin while they wait, so the frames inside a call to such a library are dropped. The
// remaining frames of the samples are then compared. The result is the frames that they share, and the
// process counts as moving if the samples differ.
#pragma once

#include "inspect/snapshot.hpp"
#include "job/queries.hpp"

namespace rankrun::launcher {

/// Returns a symbol as its author wrote it, without parameters, template arguments or compiler suffixes.
std::string plain_name(const std::string& symbol);

/// Returns a group with `frames`, `moving` and `waits` filled in. Either list may be empty, and so may any
/// stack in them.
StackGroup fold(const std::vector<Stack>& native, const std::vector<Stack>& python);

}  // namespace rankrun::launcher
