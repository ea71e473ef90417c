// Decides whether a job hangs, and which ranks hold it up.
//
// A job hangs if some ranks stay in one call in which they wait for other ranks or for their GPUs, and no
// rank does visible work. The ranks at fault are, in this order of evidence:
//
//     1. those that are stopped;
//     2. those that are not waiting;
//     3. those that the GPUs or NCCL give away (diagnosis/gpu_evidence.hpp);
//     4. those that have exited;
//     5. those that are in another call than the collective in which most ranks wait.
//
// The last rule does not apply to waits for a GPU. NCCL's calls return at once, and a rank blocks wherever it
// next needs its GPU, so innocent ranks have different stacks.
#pragma once

#include "diagnosis/verdict.hpp"

namespace rankrun::launcher {

/// What the caller knows apart from the look.
struct Standstill {
    Duration seen_for{0};     ///< the time that the look covers
    bool is_certain = false;  ///< a time limit has run out, so only the ranks at fault are in question
    int timed_out = 0;        ///< how many ranks have exited because they had waited for too long
};

/// Returns nothing if the job makes progress. Otherwise the verdict is `hang`, or `unknown` if a healthy job
/// could look the same.
std::optional<Verdict> find_hang(const QueryResult& look, const Standstill& standstill);

/// Makes `later` cover the time of the look before it as well.
void extend_back(QueryResult& later, const QueryResult& earlier);

/// Adds an ended rank to `look.looks` for each number that is missing, if every host of the job was seen.
/// `all_hosts_answered` is used for ranks that do not know how many neighbours they have.
void add_exited_ranks(QueryResult& look, bool all_hosts_answered);

}  // namespace rankrun::launcher
