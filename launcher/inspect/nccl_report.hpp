// Parses the status report of NCCL's RAS, in its JSON form or as text. This does no I/O.
#pragma once

#include <set>
#include <string_view>

#include "job/look.hpp"

namespace rankrun::launcher {

constexpr std::size_t kMaxNcclFindings = 1024;

struct NcclReport {
    std::vector<NcclFinding> findings;
    // The text form names only the ranks that stand out, and so leaves these empty.
    std::set<int> pids;
    std::uint64_t launches = 0;  ///< of all collectives on all ranks
};

/// What cannot be understood is skipped.
NcclReport parse_nccl_report(std::string_view report);

}  // namespace rankrun::launcher
