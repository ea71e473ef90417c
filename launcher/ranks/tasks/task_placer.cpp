#include "ranks/tasks/task_placer.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "job/assignment.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// Returns the number and the UUID of each GPU that the placer may use. Under a device cgroup, the same number
// means another GPU in each task.
std::map<int, std::string> named_gpus(const Placer& placer) {
    std::map<int, std::string> named;
    for (const int gpu : placer.gpus()) named[gpu] = placer.machine().gpus.at(gpu).uuid;
    return named;
}

// Returns 1 for each task that runs a rank, and 0 for the others. If there are fewer ranks than tasks, the
// hub has left some out for lack of healthy GPUs, so the tasks without a GPU are the ones that stay idle.
std::vector<int> ranks_by_task(const std::vector<Offer>& offers, int ranks) {
    std::vector<int> counts(offers.size(), 1);
    auto idle = std::ssize(offers) - ranks;
    std::map<std::string, int> taken;
    for (std::size_t task = 0; task < offers.size() && idle > 0; ++task) {
        const Offer& offer = offers[task];
        ++taken[offer.gpu_set];
        if (offer.gpu_capacity == 0 || taken[offer.gpu_set] <= offer.gpu_slots) continue;
        counts[task] = 0;
        --idle;
    }
    for (auto count = counts.rbegin(); idle > 0; ++count) idle -= std::exchange(*count, 0);
    return counts;
}

}  // namespace

TaskPlacer::Member::Member(const TaskHello& hello, const LayoutOptions& layout, const Role& role)
    : id(hello.id),
      apps{hello.app},
      placer(apps, layout, hello.placement, role, environment_of(hello.environment),
             decode_findings(hello.findings)) {}

TaskPlacer::TaskPlacer(const std::vector<App>& apps, const LayoutOptions& layout,
                       const PlacementOptions& options, const Role& role, const os::Environment& environment,
                       const std::vector<Task>& tasks)
    : Placer(apps, layout, options, role, environment),
      task_role_(role),
      chooses_gpus_(options.gpus || options.gpus_per_rank) {
    task_role_.forks = false;  // so that its offers do not list the network interfaces again
    const auto own = named_gpus(*this);
    for (const Task& task : tasks) {
        Member& member = members_.emplace_back(task.hello, layout, task_role_);
        member.has_other_gpus = !member.placer.gpus().empty() && named_gpus(member.placer) != own;
    }
}

void TaskPlacer::take_cpus_of(const std::vector<Task>& tasks) {
    placement::RankPlan all{.bind_cpus = true};
    for (const Task& task : tasks) all.cpus |= decode_findings(task.hello.findings).machine.cpus();
    placement::Binding(all).apply();
}

// Several tasks must all keep to one plan, so only a lone task can avoid other jobs.
void TaskPlacer::use_claims(const std::string& private_folder) {
    if (members_.size() == 1) members_[0].placer.use_claims(private_folder);
}

std::vector<Offer> TaskPlacer::task_offers() const {
    std::vector<Offer> offers;
    for (const Member& member : members_) offers.emplace_back(member.placer.offer()).launcher = member.id;
    return offers;
}

int TaskPlacer::sum_over_gpu_sets(int Offer::*count) const {
    std::set<std::string> seen;
    int sum = 0;
    for (const Offer& offer : task_offers()) sum += seen.insert(offer.gpu_set).second ? offer.*count : 0;
    return sum;
}

int TaskPlacer::gpu_slots() const {
    return sum_over_gpu_sets(&Offer::gpu_slots);
}

Offer TaskPlacer::offer() const {
    Offer offer = Placer::offer();
    offer.wanted = static_cast<int>(members_.size());
    offer.gpu_capacity = sum_over_gpu_sets(&Offer::gpu_capacity);
    offer.gpu_set = offer.core_set = fmt::format("tasks of launcher {}", offer.launcher);
    for (const Member& member : members_) {
        offer.task_ids.push_back(member.id);
        const std::string faults = member.has_other_gpus ? member.placer.offer().gpu_faults : "";
        if (!faults.empty()) offer.gpu_faults += (offer.gpu_faults.empty() ? "" : "\n") + faults;
    }
    return offer;
}

placement::Plan TaskPlacer::place(const NodeAssignment& node, const Layout& /*layout*/) {
    placed_.clear();
    if (node.ranks > std::ssize(members_)) {
        throw Error(fmt::format(
            "{} cannot run {}, since it has {}; give every node as many, with srun --ntasks-per-node",
            node.host, counted(node.ranks, "rank"), counted(std::ssize(members_), "task")));
    }
    if (node.ranks == 0) return {};
    const std::vector<Offer> offers = task_offers();
    Layout tasks = assign_ranks(offers, ranks_by_task(offers, node.ranks));
    placement::Plan plan;
    for (std::size_t task = 0; task < members_.size(); ++task) {
        NodeAssignment own = tasks.nodes[task];
        if (own.ranks == 0) continue;
        own.first_rank = node.rank_at(static_cast<int>(placed_.size()));
        placed_.push_back(task);
        Member& member = members_[task];
        member.plan = member.placer.place(own, tasks);
        plan.ranks.emplace_back(member.plan.ranks.at(0)).ring_position += own.first_local;
        plan.warnings.insert(plan.warnings.end(), member.plan.warnings.begin(), member.plan.warnings.end());
        if (plan.note.empty()) plan.note = member.plan.note;
    }
    if (std::string notice = notice_on_unused_gpus(node); !notice.empty())
        plan.warnings.push_back(std::move(notice));
    return plan;
}

std::string TaskPlacer::notice_on_unused_gpus(const NodeAssignment& node) const {
    const int slots = node.holds(0) && !chooses_gpus_ && task_role_.default_ranks == 1 ? gpu_slots() : 0;
    return slots > node.ranks ? unused_gpus_text(slots, node.ranks, node.host) : "";
}

placement::Plan TaskPlacer::place_again(placement::Plan plan, int index) {
    Member& member = members_[task_of(index)];
    member.plan = member.placer.place_again(member.plan, 0);
    placement::RankPlan& rank = plan.ranks.at(static_cast<std::size_t>(index));
    const int ring_position = rank.ring_position;
    rank = member.plan.ranks.at(0);
    rank.ring_position = ring_position;
    return plan;
}

bool TaskPlacer::has_visibility_to_guess() const {
    return std::ranges::any_of(members_,
                               [](const Member& each) { return each.placer.has_visibility_to_guess(); });
}

std::optional<GpuVisibility> TaskPlacer::guess_for(int index) const {
    return members_[task_of(index)].placer.guess_for(0);
}

int TaskPlacer::asked_cpus(const NodeAssignment& /*node*/) const {
    return members_[0].placer.asked_cpus({.ranks = 1});
}

std::set<int> TaskPlacer::visible_gpus_of(int index) const {
    const Member& member = members_[task_of(index)];
    std::set<int> numbers = gpu_numbers(member.plan.ranks.at(0));
    if (!member.has_other_gpus) return numbers;
    const auto theirs = named_gpus(member.placer);
    std::set<int> gpus;
    for (const placement::Gpu& gpu : machine().gpus) {
        const auto is_it = [&](int number) {
            return theirs.contains(number) && theirs.at(number) == gpu.uuid;
        };
        if (std::ranges::any_of(numbers, is_it)) gpus.insert(gpu.index);
    }
    return gpus;
}

void TaskPlacer::accept(const Health& health) {
    Placer::accept(health);
    for (Member& member : members_) {
        if (member.has_other_gpus || member.placer.gpus().empty()) continue;
        Health own{.machine = member.placer.machine(), .faults = health.faults};
        own.machine.gpus = health.machine.gpus;
        member.placer.accept(own);
    }
}

}  // namespace rankrun::launcher
