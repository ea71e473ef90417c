#include "hub/census.hpp"

#include <utility>

namespace rankrun::launcher {

void Census::add_job(int job, int ranks) {
    jobs_[job] = {.is_live = std::vector(static_cast<std::size_t>(ranks), true), .live = ranks};
    live_ += ranks;
}

bool Census::retire(ProcId id, bool failed) {
    const auto entry = jobs_.find(id.job);
    if (entry == jobs_.end()) return false;
    Job& job = entry->second;
    const auto rank = static_cast<std::size_t>(id.rank);
    if (rank >= job.is_live.size() || !job.is_live[rank]) return false;
    job.is_live[rank] = false;
    --job.live;
    --live_;
    if (failed) ++job.failed;
    return true;
}

void Census::revive(ProcId id) {
    Job& job = jobs_.at(id.job);
    job.is_live.at(static_cast<std::size_t>(id.rank)) = true;
    ++job.live;
    ++live_;
    --job.failed;
}

std::vector<int> Census::take_ended_jobs() {
    std::vector<int> ended;
    for (const auto& [number, job] : jobs_) {
        if (number > 0 && job.live == 0) ended.push_back(number);
    }
    for (const int number : ended) jobs_.erase(number);
    return ended;
}

int Census::sound() const {
    const Job& first = jobs_.at(0);
    return static_cast<int>(first.is_live.size()) - first.failed;
}

Desertion* Census::desertion(int job) {
    const auto entry = jobs_.find(job);
    return entry == jobs_.end() ? nullptr : &entry->second.desertion;
}

std::optional<std::string> Census::verdict(Time now) const {
    for (const auto& [number, job] : jobs_) {
        if (auto found = job.live > 0 ? job.desertion.verdict(now) : std::nullopt) return found;
    }
    return std::nullopt;
}

std::optional<Time> Census::deadline() const {
    std::optional<Time> first;
    for (const auto& [number, job] : jobs_) {
        if (job.live > 0) first = earliest({first, job.desertion.deadline()});
    }
    return first;
}

}  // namespace rankrun::launcher
