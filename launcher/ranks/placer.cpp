#include "ranks/placer.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "link/networks.hpp"
#include "rankrun/error.hpp"
#include "ranks/cgroup.hpp"

namespace rankrun::launcher {
namespace {

placement::Request request_for(const JobSpec& spec, const os::Environment& environment) {
    placement::Request request;
    request.visible_devices = environment.get("CUDA_VISIBLE_DEVICES");
    request.device_order = environment.get("CUDA_DEVICE_ORDER");
    request.gpu_list = spec.gpus;
    request.gpus_per_rank = spec.gpus_per_rank.value_or(1);
    request.cpus_per_rank = spec.cpus_per_rank;
    request.visibility = spec.all_gpus_visible ? placement::Visibility::all : placement::Visibility::own;
    if (!spec.bind_to.empty()) {
        const auto named = [&spec](const char* kind) {
            return std::any_of(spec.bind_to.begin(), spec.bind_to.end(),
                               [kind](const std::string& word) { return word == kind || word == "all"; });
        };
        request.bind = {
            .named = true, .cpu = named("cpu"), .memory = named("memory"), .network = named("network")};
    }
    return request;
}

// Slurm deals out cores without regard to GPUs. This adds one line about all ranks that are far from theirs.
void mention_remote_ranks(placement::Plan& plan, const Seat& seat) {
    placement::IdSet ranks;
    for (int index = 0; index < seat.ranks; ++index) {
        if (plan.ranks[static_cast<std::size_t>(index)].remote) ranks.insert(seat.first_rank + index);
    }
    if (ranks.empty()) return;
    const bool one = ranks.size() == 1;
    plan.warnings.push_back(
        fmt::format("{} {} on {} {} cores that are not near {}; to get nearer ones, give Slurm "
                    "--exclusive or --gres-flags=enforce-binding",
                    one ? "rank" : "ranks", ranks.text(), seat.host, one ? "has" : "have",
                    one ? "its GPU" : "their GPUs"));
}

}  // namespace

Placer::Placer(const JobSpec& spec, const Role& role, const os::Environment& environment,
               const AllowedGpus& allowed_gpus)
    : spec_(spec),
      role_(role),
      slurm_node_(environment.text("SLURMD_NODENAME")),
      request_(request_for(spec, environment)) {
    if (!spec.topology.empty()) {
        machine_ = placement::load_machine(spec.topology);
        return;
    }
    placement::Discovery discovery = placement::Discovery::needed_for(request_);
    discovery.nics |= spec.dry_run || spec.verbose;
    host_.emplace(discovery);
    machine_ = host_->machine();
    if (const auto allowed = allowed_gpus(static_cast<int>(machine_.gpus.size()))) {
        request_.visible_devices = allowed;
        request_.device_order = "PCI_BUS_ID";
        holds_no_gpu_ = allowed->empty();
    }
    if (holds_no_gpu_ && (spec.gpus || request_.gpus_per_rank > 1))
        throw Error(
            "GPUs were asked for, but Slurm gave this job or step none here; give Slurm --gpus-per-node");
    health_.emplace(*host_, placement::candidate_gpus(machine_, request_));
    request_.excluded = health_->faults();
}

Offer Placer::offer() const {
    Offer offer{.launcher = role_.launcher,
                .host = host_name(),
                .host_id = host_id(),
                .wanted = spec_.ranks.value_or(0),
                .gpu_slots = placement::usable_gpu_count(machine_, request_) / request_.gpus_per_rank,
                .gpu_set = placement::gpu_set_id(machine_, request_),
                .core_set = placement::core_set_id(machine_),
                .tasks = spec_.rank_per_gpu ? 0 : role_.tasks,
                .slurm_node = slurm_node_,
                .cpus = machine_.cpus().text()};
    if (role_.launchers > 1 && role_.mode != Mode::passthrough) offer.interfaces = own_interfaces();
    if (offer.gpu_slots == 0) return offer;
    for (const placement::IdSet& cpus : placement::near_cpus(machine_, request_))
        offer.near.push_back(cpus.text());
    return offer;
}

placement::Plan Placer::place(const Seat& seat) {
    if (seat.ranks == 0) return {};
    request_.ranks = seat.ranks;
    request_.gpu_share = {seat.gpu_first, seat.gpu_total};
    request_.core_share = {seat.core_first, seat.core_total};
    request_.core_share_near.clear();
    for (const std::string& cpus : seat.core_near)
        request_.core_share_near.push_back(placement::IdSet::parse(cpus));
    request_.gpu_share_cpus.clear();
    for (const std::string& cpus : seat.gpu_cpus)
        request_.gpu_share_cpus.push_back(placement::IdSet::parse(cpus));
    if (seat.gpu_cpus.empty() && !slurm_node_.empty() && !machine_.gpus.empty())
        request_.gpu_share_cpus.assign(static_cast<std::size_t>(seat.gpu_total), machine_.cpus());
    request_.least_cpus = asked_cpus(seat);
    if (const auto quota = host_ ? cpu_quota() : std::nullopt)
        most_threads_ = std::max(1, static_cast<int>(*quota / seat.local_ranks));

    placement::Plan plan = placement::plan(machine_, request_);
    for (placement::RankPlan& rank : plan.ranks) adjust(rank);
    if (!slurm_node_.empty()) mention_remote_ranks(plan, seat);
    return plan;
}

// For the limits that are no part of the machine.
void Placer::adjust(placement::RankPlan& rank) const {
    if (holds_no_gpu_) rank.identity = {{"CUDA_VISIBLE_DEVICES", ""}};
    for (auto& [name, value] : rank.defaults) {
        if (name == "OMP_NUM_THREADS" && most_threads_)
            value = std::to_string(std::min(rank.cores, *most_threads_));
    }
}

int Placer::asked_cpus(const Seat& seat) const {
    return role_.asked_cpus == 0 ? 0
                                 : spec_.cpus_per_rank.value_or(std::max(1, role_.asked_cpus / seat.ranks));
}

bool Placer::sees_other_gpus() const {
    return machine_.gpus.size() > placement::candidate_gpus(machine_, request_).size();
}

placement::Plan Placer::place_again(placement::Plan plan, int index) const {
    plan = placement::replace_rank(machine_, request_, std::move(plan), index);
    adjust(plan.ranks.at(static_cast<std::size_t>(index)));
    return plan;
}

std::optional<Placer::Health> Placer::poll() {
    auto changes = health_->poll();
    if (changes.empty()) return std::nullopt;
    return Health{std::move(changes), host_->machine(), health_->faults()};
}

void Placer::accept(const Health& health) {
    machine_ = health.machine;
    request_.excluded = health.faults;
}

std::string gpu_text(const placement::RankPlan& plan) {
    std::string text;
    for (const placement::PlannedGpu& gpu : plan.gpus) {
        text.append(text.empty() ? "" : ",").append(gpu.index ? std::to_string(*gpu.index) : gpu.name);
    }
    return text;
}

std::string judge_binding(const placement::Binding& binding, placement::BindResult result, int rank,
                          const JobSpec& spec) {
    if (result.ok() || (!spec.bind_strict && spec.bind_to.empty())) return "";
    const std::string text = fmt::format("rank {}: {}", rank, binding.explain(result));
    if (spec.bind_strict) throw Error(text + "; without --bind-strict it would run unbound");
    return text + "; it runs without that binding";
}

}  // namespace rankrun::launcher
