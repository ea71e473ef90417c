// Finds the rank at fault when all ranks wait, from what the GPUs and NCCL's RAS report.
#pragma once

#include "diagnosis/verdict.hpp"

namespace rankrun::launcher {

/// Returns a verdict without its effect, or nothing if there is no evidence against any of `waiters`.
std::optional<Verdict> find_gpu_culprit(const QueryResult& look, const Looks& waiters);

/// Returns a sentence for each finding of NCCL's, and one that says how to ask NCCL directly.
std::vector<std::string> nccl_evidence(const QueryResult& look);

}  // namespace rankrun::launcher
