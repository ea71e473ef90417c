#include "ranks/placer.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "link/networks.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/asked_binding.hpp"
#include "ranks/cgroup.hpp"
#include "ranks/placement_request.hpp"

namespace rankrun::launcher {
namespace {

// What each rank that splits something with this seat asks for, where apps differ in that; else nothing.
std::vector<int> needs_of_sharers(const std::vector<App>& apps, std::optional<int> App::*need,
                                  const Layout& layout, const Seat& seat, int Seat::*group, int Seat::*first,
                                  int Seat::*total) {
    if (!(apps[0].*need)) return {};
    std::vector<int> needs(static_cast<std::size_t>(seat.*total));
    for (const Seat& sharer : layout.seats) {
        for (int index = 0; sharer.*group == seat.*group && index < sharer.ranks; ++index)
            needs.at(sharer.*first + index) = *(apps[app_of(apps, sharer.rank_at(index))].*need);
    }
    return needs;
}

// How many of the others are on its GPUs, and on its cores.
std::pair<int, int> crowd_on(const placement::RankPlan& place,
                             const std::vector<const placement::RankPlan*>& others) {
    const auto same_gpu = [](const auto& a, const auto& b) { return a.name == b.name; };
    std::pair<int, int> crowd;
    for (const placement::RankPlan* const other : others) {
        crowd.first += std::find_first_of(place.gpus.begin(), place.gpus.end(), other->gpus.begin(),
                                          other->gpus.end(), same_gpu) != place.gpus.end()
                           ? 1
                           : 0;
        crowd.second += place.cpus.intersects(other->cpus) ? 1 : 0;
    }
    return crowd;
}

// Slurm deals out cores without regard to GPUs. This adds one line about all ranks that are far from theirs.
void mention_remote_ranks(placement::Plan& plan, const Seat& seat) {
    placement::IdSet ranks;
    for (int index = 0; index < seat.ranks; ++index) {
        if (plan.ranks[static_cast<std::size_t>(index)].remote) ranks.insert(seat.rank_at(index));
    }
    if (ranks.empty()) return;
    const bool one = ranks.size() == 1;
    plan.warnings.push_back(
        fmt::format("{} {} on {} {} cores that are not near {}; to get nearer ones, give Slurm "
                    "--exclusive or --gres-flags=enforce-binding",
                    one ? "rank" : "ranks", ranks.text(), seat.host, one ? "has" : "have",
                    one ? "its GPU" : "their GPUs"));
}

void mention_unused_wishes(placement::Plan& plan, const JobSpec& spec, const Seat& seat) {
    if (seat.first_local > 0) return;
    if (std::ssize(spec.cpu_lists) > seat.local_ranks) {
        plan.warnings.push_back(fmt::format(
            "--cpu-list has CPUs for {0} ranks, and this node runs {1}; to use them all, give -n {0}",
            spec.cpu_lists.size(), seat.local_ranks));
    }
    const auto has_gpus = [](const placement::RankPlan& rank) { return !rank.gpus.empty(); };
    if (spec.packed && std::all_of(plan.ranks.begin(), plan.ranks.end(), has_gpus))
        plan.warnings.emplace_back(
            "--map-by has no effect on ranks with GPUs, which run near those; choose them with -g");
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
        count_all_gpus();
        return;
    }
    placement::Discovery discovery = placement::Discovery::needed_for(request_);
    discovery.links |=
        std::any_of(spec.apps.begin(), spec.apps.end(), [](const App& app) { return app.rank_gpus > 1; });
    discovery.nics |=
        spec.dry_run || spec.verbose || spec.is_recorded() || spec.expands || !spec.wrap.empty();
    host_.emplace(discovery);
    machine_ = host_->machine();
    if (const auto allowed = allowed_gpus(static_cast<int>(machine_.gpus.size()))) {
        request_.visible_devices = allowed;
        request_.device_order = "PCI_BUS_ID";
        narrowed_ = true;
        holds_no_gpu_ = allowed->empty();
    }
    if (holds_no_gpu_ && (spec.gpus || request_.gpus_per_rank > 1))
        throw Error(
            "GPUs were asked for, but Slurm gave this job or step none here; give Slurm --gpus-per-node");
    if (spec.gpu_health != GpuHealth::off)
        health_.emplace(*host_, placement::candidate_gpus(machine_, request_));
    if (spec.gpu_health == GpuHealth::enforce) request_.excluded = health_->faults();
    count_all_gpus();
}

std::vector<std::string> Placer::health_warnings() const {
    std::vector<std::string> warnings;
    if (spec_.gpu_health != GpuHealth::warn) return warnings;
    for (const placement::GpuFault& fault : health_->faults())
        warnings.push_back(fmt::format("GPU {} on {} is used although it is unhealthy: {}", fault.gpu,
                                       host_name(), fault.reason));
    return warnings;
}

void Placer::count_all_gpus() {
    if (spec_.all_gpus_per_rank)
        request_.gpus_per_rank = std::max(1, placement::usable_gpu_count(machine_, request_));
}

Offer Placer::offer() const {
    Offer offer{.launcher = role_.launcher,
                .host = host_name(),
                .host_id = host_id(),
                .wanted = spec_.ranks.value_or(0),
                .gpu_slots = gpu_slots(),
                .gpu_set = placement::gpu_set_id(machine_, request_),
                .core_set = placement::core_set_id(machine_),
                .tasks = spec_.rank_per_gpu ? 0 : role_.tasks,
                .slurm_node = slurm_node_,
                .cpus = machine_.cpus().text(),
                .listed_as = role_.listed_as,
                .gpu_capacity = spec_.slots_in(placement::distinct_gpu_count(machine_, request_))};
    std::vector<std::string> faults;
    for (const placement::GpuFault& fault : request_.excluded)
        faults.push_back(fmt::format("{} has an unhealthy GPU {}: {}", offer.host, fault.gpu, fault.reason));
    offer.gpu_faults = os::join(faults, "\n");
    if (spec_.dialect == Dialect::mpirun) offer.parts = count_parts(machine_);
    if (spec_.dialect == Dialect::torchrun && spec_.rank_per_gpu && offer.gpu_slots == 0) {
        if (!spec_.torch.ranks_without_gpu)
            throw Error("--nproc-per-node gpu was given, but no GPU can be used here");
        offer.wanted = *spec_.torch.ranks_without_gpu;
    }
    if (role_.has_links() && role_.mode != Mode::passthrough) offer.interfaces = own_interfaces();
    if (offer.gpu_slots == 0) return offer;
    for (const placement::IdSet& cpus : placement::near_cpus(machine_, request_))
        offer.near.push_back(cpus.text());
    return offer;
}

placement::Plan Placer::place(const Seat& seat, const Layout& layout) {
    if (seat.ranks == 0) return {};
    count_all_gpus();
    failed_since_placing_.clear();
    request_.gpus_of_ranks = needs_of_sharers(spec_.apps, &App::rank_gpus, layout, seat, &Seat::gpu_group,
                                              &Seat::gpu_first, &Seat::gpu_total);
    request_.cores_of_ranks = needs_of_sharers(spec_.apps, &App::rank_cores, layout, seat, &Seat::core_group,
                                               &Seat::core_first, &Seat::core_total);
    request_.ranks = seat.ranks;
    request_.gpu_share = {seat.gpu_first, seat.gpu_total};
    request_.core_share = {seat.core_first, seat.core_total};
    request_.core_share_near.clear();
    for (const std::string& cpus : seat.core_near)
        request_.core_share_near.push_back(placement::IdSet::parse(cpus));
    request_.gpu_share_cpus.clear();
    for (const std::string& cpus : seat.gpu_cpus)
        request_.gpu_share_cpus.push_back(placement::IdSet::parse(cpus));
    if (seat.gpu_cpus.empty() && !slurm_node_.empty() && !machine_.gpus.empty() && !spec_.leaves_gpus_visible)
        request_.gpu_share_cpus.assign(static_cast<std::size_t>(seat.gpu_total), machine_.cpus());
    request_.first_cpu_list = seat.first_local;
    request_.least_cpus = asked_cpus(seat);
    if (const auto quota = host_ ? cpu_quota() : std::nullopt)
        most_threads_ = std::max(1, static_cast<int>(*quota / seat.local_ranks));

    placement::Plan plan = placement::plan(machine_, request_);
    for (int index = 0; index < seat.ranks; ++index)
        adjust(plan.ranks[static_cast<std::size_t>(index)], wants_no_gpu(index));
    if (spec_.mapping.bind) bind_as_asked(plan, machine_, spec_.mapping, seat);
    if (spec_.mapping.bind) plan.note.clear();
    if (!slurm_node_.empty() && !spec_.mapping.bind && spec_.cpu_lists.empty())
        mention_remote_ranks(plan, seat);
    mention_unused_wishes(plan, spec_, seat);
    return plan;
}

// The places to choose from are those of a job that fills the GPUs, or without any of one as large as all
// here. Where launchers split the GPUs, they are this one's own.
placement::Plan Placer::place_spawned(const Seat& seat,
                                      const std::vector<const placement::RankPlan*>& running) const {
    if (seat.ranks == 0) return {};
    placement::Request request = request_;
    if (!request.gpu_share || request.gpu_share->total == request.ranks ||
        placement::usable_gpu_count(machine_, request) == 0) {
        request.gpu_share = request.core_share = std::nullopt;
        request.gpus_of_ranks = request.cores_of_ranks = {};
        request.gpu_share_cpus = request.core_share_near = request.cpu_lists = {};
        request.ranks.reset();
        if (placement::usable_gpu_count(machine_, request) == 0)
            request.ranks = seat.ranks + static_cast<int>(running.size());
    }
    const std::vector<placement::RankPlan> places = placement::plan(machine_, request).ranks;
    std::vector<std::pair<int, int>> crowds;
    for (const placement::RankPlan& place : places) crowds.push_back(crowd_on(place, running));

    placement::Plan plan;
    for (int index = 0; index < seat.ranks; ++index) {
        const auto emptiest = std::min_element(crowds.begin(), crowds.end());
        placement::RankPlan& rank =
            plan.ranks.emplace_back(places[static_cast<std::size_t>(emptiest - crowds.begin())]);
        rank.own_cores &= emptiest->second == 0;
        rank.ring_position = index;
        adjust(rank, false);
        if (emptiest->first > 0)
            plan.warnings = {"spawned ranks share GPUs with other ranks, since too few are free"};
        *emptiest = {emptiest->first + (rank.gpus.empty() ? 0 : 1), emptiest->second + 1};
    }
    return plan;
}

bool Placer::wants_no_gpu(int index) const {
    const std::vector<int>& needs = request_.gpus_of_ranks;
    return !needs.empty() && needs.at(request_.gpu_share->first + index) == 0;
}

// For the limits that are no part of the machine.
void Placer::adjust(placement::RankPlan& rank, bool wants_no_gpu) const {
    // The program chooses among all GPUs by its local rank, so only one that is left out changes the list.
    if (spec_.leaves_gpus_visible && request_.excluded.empty()) {
        std::erase_if(rank.identity, [](const auto& variable) { return variable.first != "RANKRUN_DEVICE"; });
        if (narrowed_) {
            std::ranges::move(
                placement::show_gpus(machine_.vendor, request_, os::split(*request_.visible_devices, ',')),
                std::back_inserter(rank.identity));
            rank.identity.emplace_back("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
        }
    }
    if (spec_.dialect != Dialect::rankrun)
        std::erase_if(rank.defaults,
                      [](const auto& variable) { return variable.first == "OMP_NUM_THREADS"; });
    if (holds_no_gpu_ || wants_no_gpu) rank.identity = placement::show_gpus(machine_.vendor, request_, {});
    for (auto& [name, value] : rank.defaults) {
        if (name == "OMP_NUM_THREADS" && most_threads_)
            value = std::to_string(std::min(rank.cores, *most_threads_));
    }
}

int Placer::asked_cpus(const Seat& seat) const {
    return role_.asked_cpus == 0 ? 0
                                 : spec_.cpus_per_rank.value_or(std::max(1, role_.asked_cpus / seat.ranks));
}

std::set<int> Placer::gpus() const {
    const std::vector<int> gpus = placement::candidate_gpus(machine_, request_);
    return {gpus.begin(), gpus.end()};
}

bool Placer::sees_other_gpus() const {
    return machine_.gpus.size() > gpus().size();
}

placement::Plan Placer::place_again(placement::Plan plan, int index) const {
    placement::Request request = request_;
    // Where launchers split the GPUs, only a GPU's fault shows that another's rank may have moved to a spare.
    if (request.gpu_share->total > request.ranks) {
        for (const auto& [gpu, fault] : failed_since_placing_) request.excluded.push_back(fault);
    }
    plan = placement::replace_rank(machine_, request, std::move(plan), index);
    adjust(plan.ranks.at(static_cast<std::size_t>(index)), wants_no_gpu(index));
    return plan;
}

std::optional<Placer::Health> Placer::poll() {
    if (!health_) return std::nullopt;
    const std::lock_guard lock(driver_);
    auto changes = health_->poll();
    auto notes = health_->take_notes();
    if (changes.empty() && notes.empty()) return std::nullopt;
    return Health{std::move(changes), std::move(notes), host_->machine(), health_->faults()};
}

std::map<int, placement::GpuUse> Placer::gpu_use(const std::set<int>& gpus) const {
    std::map<int, placement::GpuUse> use;
    // ThreadSanitizer does not know the call that waits by the steady clock.
    const std::unique_lock lock(driver_, std::chrono::system_clock::now() + std::chrono::milliseconds(300));
    for (const int gpu : lock ? gpus : std::set<int>()) use[gpu] = placement::gpu_use(*host_, gpu);
    return use;
}

void Placer::accept(const Health& health) {
    machine_ = health.machine;
    if (spec_.gpu_health != GpuHealth::enforce) return;
    request_.excluded = health.faults;
    for (const placement::GpuFault& fault : health.faults) failed_since_placing_[fault.gpu] = fault;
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
