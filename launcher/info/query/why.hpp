// `rankrun-info why`: looks at a job again and again, until the looks support a verdict.
#pragma once

#include "diagnosis/verdict.hpp"
#include "info/query/search.hpp"

namespace rankrun::info {

struct WhyOptions {
    Wanted wanted;
    std::optional<launcher::Duration> limit;       ///< --for
    std::optional<launcher::Duration> hang_after;  ///< --hang-after
};

struct Diagnosis {
    launcher::Verdict verdict;
    std::vector<launcher::StackGroup> stacks;  ///< empty unless the job has stood still
    std::vector<std::string> notes;
};

/// Throws Error if there is no such job, or if it ends.
Diagnosis diagnose(const WhyOptions& options);
/// Returns when the job hangs, or with nothing when it ends or the limit is reached. It waits for a job that
/// has not started yet.
std::optional<Diagnosis> watch_for_hang(const WhyOptions& options);

}  // namespace rankrun::info
