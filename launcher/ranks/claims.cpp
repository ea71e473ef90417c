#include "ranks/claims.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "os/environment.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

struct Claim {
    std::set<std::string> gpus;
    placement::IdSet cpus;
};

// How many of the other jobs use each GPU and each CPU. One of them may be the job that this one runs inside.
struct Users {
    std::multiset<std::string> gpus;
    std::multiset<int> cpus;

    std::size_t of(const placement::IdSet& set) const {
        std::size_t most = 0;
        for (const int cpu : set.ids()) most = std::max(most, cpus.count(cpu));
        return most;
    }
};

// Returns a name that means the same GPU in every job, whichever GPUs that job can see.
const std::string& name_of(const placement::PlannedGpu& gpu) {
    return gpu.uuid.empty() ? gpu.name : gpu.uuid;
}

Claim claim_of(const placement::Plan& plan, const placement::Request& request) {
    // By default the ranks spread over all cores, so there is nothing to tell another job.
    const bool takes_some_cores =
        request.cpus_per_rank || !request.cpu_lists.empty() || request.width == placement::Width::core;
    Claim claim;
    for (const placement::RankPlan& rank : plan.ranks) {
        for (const placement::PlannedGpu& gpu : rank.gpus) claim.gpus.insert(name_of(gpu));
        if (takes_some_cores) claim.cpus |= rank.cpus;
    }
    return claim;
}

Users users_in(const std::vector<std::string>& claims) {
    constexpr long long kMostCpus = 1 << 16;
    Users users;
    for (const std::string& claim : claims) {
        for (const std::string& line : os::split(claim, '\n')) {
            const std::string value = line.substr(line.find(' ') + 1);
            const long long cpu = line.starts_with("cpu ") ? os::parse_integer(value).value_or(-1) : -1;
            if (cpu >= 0 && cpu < kMostCpus) users.cpus.insert(static_cast<int>(cpu));
            if (line.starts_with("gpu ")) users.gpus.insert(value);
        }
    }
    return users;
}

// The text has a line "cpu N" for each CPU, and a line "gpu NAME" for each GPU.
std::string text_of(const Claim& claim) {
    std::string text;
    for (const std::string& gpu : claim.gpus) text.append("gpu ").append(gpu).append(1, '\n');
    for (const int cpu : claim.cpus.ids()) text.append("cpu ").append(std::to_string(cpu)).append(1, '\n');
    return text;
}

// Returns a list for -g: the least used GPUs, and as few others as it takes to have `needed`. Returns nothing
// if there is no choice.
std::optional<std::string> free_gpus(const placement::Machine& machine, const placement::Request& request,
                                     const Users& others, std::size_t needed) {
    placement::Request each_gpu = for_whole_host(request);
    each_gpu.gpus_per_rank = 1;
    each_gpu.cpus_per_rank.reset();
    std::multimap<std::size_t, std::string> by_users;
    for (const placement::RankPlan& rank : placement::plan(machine, each_gpu).ranks)
        by_users.emplace(others.gpus.count(name_of(rank.gpus.at(0))), rank.gpus[0].name);
    if (by_users.size() <= needed) return std::nullopt;
    std::vector<std::string> chosen;
    for (const auto& [users, name] : by_users) {
        if (chosen.size() < needed || users == by_users.begin()->first) chosen.push_back(name);
    }
    return os::join(chosen, ",");
}

// Moves the ranks to the least used cores, unless there are too few, or they are farther from the GPUs.
void move_to_free_cores(placement::Plan& plan, placement::Machine machine, const placement::Request& request,
                        const Users& others) {
    std::size_t fewest = SIZE_MAX;
    for (const placement::Core& core : machine.cores) fewest = std::min(fewest, others.of(core.cpus));
    std::erase_if(machine.cores, [&](const placement::Core& core) { return others.of(core.cpus) > fewest; });
    long needed = 0;
    for (const placement::RankPlan& rank : plan.ranks) needed += rank.cores;
    if (std::ssize(machine.cores) < needed) return;
    placement::Plan moved = placement::plan(machine, request);
    const auto remote = [](const placement::Plan& each) {
        return std::ranges::count(each.ranks, true, &placement::RankPlan::remote);
    };
    if (remote(moved) <= remote(plan)) plan = std::move(moved);
}

}  // namespace

placement::Request for_whole_host(placement::Request request) {
    request.gpu_share = request.core_share = std::nullopt;
    request.gpus_of_ranks = request.cores_of_ranks = {};
    request.gpu_share_cpus = request.core_share_near = request.cpu_lists = {};
    request.ranks.reset();
    return request;
}

placement::Plan Claims::plan(const placement::Machine& machine, placement::Request& request, bool may_move) {
    placement::Plan plan = placement::plan(machine, request);
    const Claim first_choice = claim_of(plan, request);
    if (first_choice.gpus.empty() && first_choice.cpus.empty()) return plan;

    const os::UniqueFd turn = board_.take_turn();
    const Users others = may_move ? users_in(board_.read_others()) : Users();
    const auto is_taken = [&others](const std::string& gpu) { return others.gpus.contains(gpu); };
    if (!request.gpu_list && std::ranges::any_of(first_choice.gpus, is_taken)) {
        request.gpu_list = free_gpus(machine, request, others, first_choice.gpus.size());
        plan = placement::plan(machine, request);
    }
    if (request.cpu_lists.empty() && others.of(claim_of(plan, request).cpus) > 0)
        move_to_free_cores(plan, machine, request, others);
    board_.publish(text_of(claim_of(plan, request)));
    return plan;
}

}  // namespace rankrun::launcher
