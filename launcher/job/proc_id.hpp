// What names a process, whichever launcher runs it.
#pragma once

#include <compare>

namespace rankrun::launcher {

struct ProcId {
    int job = 0;  ///< 0 for the ranks that the command line asks for
    int rank = 0;
    auto operator<=>(const ProcId&) const = default;  // NOLINT(*-use-nullptr): it compares with a literal 0
};

}  // namespace rankrun::launcher
