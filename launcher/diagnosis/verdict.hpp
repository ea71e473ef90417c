// The answer to "why does this job not get on?", and the wording that all such answers share. The files in
// this folder judge what inspect/ has seen. They do no I/O.
#pragma once

#include "job/queries.hpp"

namespace rankrun::launcher {

struct Verdict {
    enum class Kind { healthy, slow, hang, unknown };
    Kind kind = Kind::unknown;
    std::vector<ProcId> ranks;   ///< those at fault; empty if there is no evidence against any
    std::vector<ProcId> owners;  ///< the RankLook::owner of those ranks, each once
    std::string host;            ///< theirs, if they are all on one
    /// The two halves of the headline, such as "rank 5 (node2) hangs in load (data.py:41)" and "the other 11
    /// ranks wait for it in all_reduce". The second may be empty.
    std::string cause, effect;
    std::vector<std::string> evidence;  ///< sentences

    std::string headline() const { return effect.empty() ? cause : cause + "; " + effect; }
};

using Looks = std::vector<const RankLook*>;

/// Returns a verdict against `culprits`. Its cause is their names, followed by `of_one` or by `of_several`.
Verdict verdict_against(Verdict::Kind kind, const Looks& culprits, const std::string& of_one,
                        const std::string& of_several);
/// Returns a phrase such as "rank 5 (node2)" or "ranks 0-3".
std::string names_of(const Looks& ranks);

}  // namespace rankrun::launcher
