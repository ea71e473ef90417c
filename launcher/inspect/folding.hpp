// From several samples of a process to the one place where it is, in few words. Pure.
//
// Libraries such as MPI spin while they wait, so all that lies below the call into one is left out. What is
// left of the samples is then compared: the place is what they share, and it is moving if they differ.
#pragma once

#include "inspect/snapshot.hpp"
#include "job/queries.hpp"

namespace rankrun::launcher {

/// A symbol as its author wrote it, without parameters, template arguments and the compiler's suffixes.
std::string plain_name(const std::string& symbol);

/// The frames, `moving` and `waits` of a group. Either list may be empty, and so may any of their stacks.
StackGroup fold(const std::vector<Stack>& native, const std::vector<Stack>& python);

}  // namespace rankrun::launcher
