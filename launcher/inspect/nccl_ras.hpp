// A client of NCCL's RAS. From NCCL 2.24 on, one process on each host listens on NCCL_RAS_ADDR, and answers
// with the state of the whole job.
#pragma once

#include <sys/types.h>

#include "job/look.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

constexpr const char* kRasVariable = "NCCL_RAS_ADDR";

/// Asks the RAS of the rank `pid` twice, `pause` apart, and keeps the findings that have not changed. Returns
/// nothing if it does not answer. Each question takes at most 4 s.
std::optional<NcclStatus> ask_nccl(pid_t pid, Duration pause);

}  // namespace rankrun::launcher
