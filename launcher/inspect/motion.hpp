// Judges from the samples of a rank's main thread whether the rank waits, moves or works. This does no I/O.
//
// A rank that is in MPI_Allreduce in every sample may be in one call that hangs, or in a thousand that
// succeed. Three signs tell these apart: its callers' variables change, it wakes from a wait that does not
// poll, or it prints.
#pragma once

#include "inspect/sampling.hpp"
#include "inspect/usage.hpp"
#include "job/look.hpp"

namespace rankrun::launcher {

/// A rank that is seen in more chains of functions than this is taken to work, rather than to spin.
constexpr int kMostPathsOfASpin = 3;

/// Fills in the fields of `look` from `samples` to `rests`. `used` covers the time of the samples.
void judge_motion(RankLook& look, const SampledThread& main, const ResourceUse& used);

}  // namespace rankrun::launcher
