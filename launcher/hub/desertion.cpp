#include "hub/desertion.hpp"

#include "hub/failure.hpp"

namespace rankrun::launcher {

void Desertion::note(const RankEnded& ended, Time now) {
    // Ranks that all skip finalizing end at about the same time, and are left to do so.
    constexpr auto kLeeway = std::chrono::seconds(5);
    const bool clean = ended.reason == Reason::none;
    for (std::size_t protocol = 0; protocol < fences_.size(); ++protocol) {
        Fences& fences = fences_[protocol];
        const int joined = ended.fences()[protocol];
        if (fences.fewest && *fences.fewest <= joined) continue;
        fences.fewest = joined;
        fences.verdict =
            clean
                ? rank_text(ended) + " exited with code 0 without joining a fence that other ranks wait in"
                : "ranks wait in a fence for " + rank_text(ended) + ", which has failed; " + kCannotContinue;
    }
    if (!clean) return;
    const bool connected = ended.rank < std::ssize(connecting_) && connecting_[ended.rank];
    if (!connected && never_connected_.empty()) never_connected_ = rank_text(ended);
    if (ended.unfinalized && !unfinalized_) unfinalized_.emplace(now + kLeeway, rank_text(ended));
}

void Desertion::note_connecting(int rank) {
    if (rank >= std::ssize(connecting_)) connecting_.resize(rank + 1);
    connecting_.at(rank) = true;
}

void Desertion::note(const FenceReached& fence) {
    int& reached = fences_.at(static_cast<std::size_t>(fence.protocol)).reached;
    reached = std::max(reached, fence.count);
}

std::optional<std::string> Desertion::verdict(Time now) const {
    for (const Fences& fences : fences_) {
        if (fences.fewest && *fences.fewest < fences.reached) return fences.verdict;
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
