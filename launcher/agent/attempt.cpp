#include "agent/attempt.hpp"

#include <algorithm>

namespace rankrun::launcher {

Attempt::Attempt(AgentParts& parts, const Launch& first) : parts_(parts) {
    jobs_.try_emplace(0, parts, first, std::vector<const placement::RankPlan*>()).first->second.start();
}

Attempt::~Attempt() {
    jobs_.clear();
    parts_.hub_calls.abandon();
}

bool Attempt::has_ranks() const {
    return std::ranges::any_of(jobs_, [](const auto& job) { return job.second.node().ranks > 0; });
}

std::vector<LocalRank> Attempt::local_ranks() const {
    std::vector<LocalRank> ranks;
    for (const auto& [number, job] : jobs_) job.list_ranks(ranks);
    return ranks;
}

void Attempt::halt() {
    halted_ = true;
    for (auto& [number, job] : jobs_) job.halt();
    parts_.starter.clear_queue();
}

// If the spawned ranks cannot be placed, the rank that requested them gets an error, and the job may
// continue.
void Attempt::execute(const Launch& spawned) {
    if (halted_) return;
    std::vector<const placement::RankPlan*> running;
    for (const auto& [number, job] : jobs_) {
        for (const auto& [rank, plan] : job.plans(true)) running.push_back(plan);
    }
    try {
        jobs_.try_emplace(spawned.job, parts_, spawned, running).first->second.get_ready();
    } catch (const std::runtime_error& error) {
        parts_.to_hub(JobReady{spawned.job, error.what()});
    }
}

void Attempt::execute(const JobOver& over) {
    jobs_.erase(over.job);
    parts_.output.forget(over.job);
}

}  // namespace rankrun::launcher
