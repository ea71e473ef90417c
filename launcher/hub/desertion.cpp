#include "hub/desertion.hpp"

#include "hub/failure.hpp"

namespace rankrun::launcher {

void Desertion::note(const RankEnded& clean_exit, Time now) {
    // Ranks that all skip finalizing end at about the same time, and are left to do so.
    constexpr auto kLeeway = std::chrono::seconds(5);
    for (const auto& [fences, joined] :
         {std::pair{&pmix_, clean_exit.pmix_fences}, {&pmi1_, clean_exit.pmi1_fences}}) {
        if (fences->fewest && *fences->fewest <= joined) continue;
        fences->fewest = joined;
        fences->deserter = rank_text(clean_exit);
    }
    if (!connecting_.contains(clean_exit.rank) && never_connected_.empty())
        never_connected_ = rank_text(clean_exit);
    if (clean_exit.unfinalized && !unfinalized_) unfinalized_.emplace(now + kLeeway, rank_text(clean_exit));
}

void Desertion::note(const FenceReached& fence) {
    int& reached = (fence.protocol == Protocol::pmix ? pmix_ : pmi1_).reached;
    reached = std::max(reached, fence.count);
}

std::optional<std::string> Desertion::verdict(Time now) const {
    for (const Fences* fences : {&pmix_, &pmi1_}) {
        if (fences->fewest && *fences->fewest < fences->reached) {
            return fences->deserter + " exited with code 0 without joining a fence that other ranks wait in";
        }
    }
    if (!connecting_.empty() && !never_connected_.empty()) {
        return never_connected_ +
               " exited with code 0 without joining a fence that other ranks wait in, in connect()";
    }
    if (!deadline() || now < unfinalized_->first) return std::nullopt;
    return unfinalized_->second +
           " exited with code 0 without finalizing MPI or PMIx, while other ranks still ran";
}

std::optional<Time> Desertion::deadline() const {
    // Ranks that use the library hear of a peer's exit themselves, so they need not finalize.
    return unfinalized_ && connecting_.empty() ? std::optional(unfinalized_->first) : std::nullopt;
}

}  // namespace rankrun::launcher
