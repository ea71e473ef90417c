#include "hub/live_ranks.hpp"

#include <algorithm>
#include "hub/failure.hpp"

namespace rankrun::launcher {

void LiveRanks::add_job(int job, int ranks, std::vector<bool> services, int sidecars) {
    const auto count = static_cast<int>(std::ranges::count(services, true));
    jobs_[job] = {.is_live = std::vector(static_cast<std::size_t>(ranks), true),
                  .services = std::move(services),
                  .live = ranks,
                  .world = ranks - sidecars,
                  .sound_clients = ranks - count};
    live_ += ranks;
    live_services_ += count;
}

bool LiveRanks::retire(ProcId id, bool failed) {
    const auto entry = jobs_.find(id.job);
    if (entry == jobs_.end()) return false;
    Job& job = entry->second;
    const auto rank = static_cast<std::size_t>(id.rank);
    if (rank >= job.is_live.size() || !job.is_live[rank]) return false;
    job.is_live[rank] = false;
    --job.live;
    --live_;
    if (failed && id.rank < job.world) ++job.failed;
    if (job.is_service(rank)) {
        --live_services_;
    } else if (failed) {
        --job.sound_clients;
    }
    return true;
}

void LiveRanks::revive(ProcId id) {
    Job& job = jobs_.at(id.job);
    job.is_live.at(static_cast<std::size_t>(id.rank)) = true;
    ++job.live;
    ++live_;
    if (id.rank < job.world) --job.failed;
    if (job.is_service(static_cast<std::size_t>(id.rank))) {
        ++live_services_;
    } else {
        ++job.sound_clients;
    }
}

bool LiveRanks::have_all_clients_failed() const {
    return !jobs_.at(0).services.empty() && jobs_.at(0).sound_clients == 0;
}

std::vector<int> LiveRanks::take_ended_jobs() {
    std::vector<int> ended;
    for (const auto& [number, job] : jobs_) {
        if (number > 0 && job.live == 0) ended.push_back(number);
    }
    for (const int number : ended) jobs_.erase(number);
    return ended;
}

int LiveRanks::sound() const {
    const Job& first = jobs_.at(0);
    return first.world - first.failed;
}

EarlyExits* LiveRanks::early_exits(int job) {
    const auto entry = jobs_.find(job);
    return entry == jobs_.end() ? nullptr : &entry->second.early_exits;
}

std::optional<std::string> LiveRanks::verdict(Time now) const {
    for (const auto& [number, job] : jobs_) {
        if (auto found = job.live > 0 ? job.early_exits.verdict(now) : std::nullopt) return found;
    }
    return std::nullopt;
}

std::optional<Time> LiveRanks::deadline() const {
    std::optional<Time> first;
    for (const auto& [number, job] : jobs_) {
        if (job.live > 0) first = earliest({first, job.early_exits.deadline()});
    }
    return first;
}

void EarlyExits::note(const RankEnded& ended, Time now, const std::string& advice) {
    // If all ranks skip finalizing, they exit at about the same time. This delay lets them do so without an
    // error.
    constexpr auto kLeeway = std::chrono::seconds(5);
    const bool clean = ended.reason == Reason::none;
    for (std::size_t protocol = 0; protocol < fences_.size(); ++protocol) {
        Fences& fences = fences_[protocol];
        const int joined = ended.fences()[protocol];
        if (fences.fewest && *fences.fewest <= joined) continue;
        fences.fewest = joined;
        fences.verdict =
            clean ? rank_text(ended) + " exited with code 0 without joining a fence that other ranks wait in"
                  : "ranks wait in a fence for " + rank_text(ended) + ", which has failed" + advice;
    }
    if (!clean) return;
    const bool connected = ended.rank < std::ssize(connecting_) && connecting_[ended.rank];
    if (!connected && never_connected_.empty()) never_connected_ = rank_text(ended);
    if (ended.unfinalized && !unfinalized_) unfinalized_.emplace(now + kLeeway, rank_text(ended));
}

void EarlyExits::note_connecting(int rank) {
    if (rank >= std::ssize(connecting_)) connecting_.resize(rank + 1);
    connecting_.at(rank) = true;
}

void EarlyExits::note(const FenceReached& fence) {
    int& reached = fences_.at(static_cast<std::size_t>(fence.protocol)).reached;
    reached = std::max(reached, fence.count);
}

std::optional<std::string> EarlyExits::verdict(Time now) const {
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

std::optional<Time> EarlyExits::deadline() const {
    // Ranks that use the rankrun library are told when a peer exits, so they do not have to finalize.
    return unfinalized_ && connecting_.empty() ? std::optional(unfinalized_->first) : std::nullopt;
}

}  // namespace rankrun::launcher
