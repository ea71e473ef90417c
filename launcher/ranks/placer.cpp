#include "ranks/placer.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "job/wording.hpp"
#include "link/networks.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/asked_binding.hpp"
#include "ranks/cgroup.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"

namespace rankrun::launcher {
namespace {

// Discovery comes before the event loop, so it must look at signals and at --timeout by itself.
std::function<void(Duration)> watch_the_start(Duration time_limit, Duration patience) {
    return [time_limit, patience, began = Clock::now(), parent = ::getppid(),
            has_spoken = false](Duration waited) mutable {
        if (supervises_ranks() && ::getppid() != parent) throw Error("rankrun's first process has died");
        if (const int signal = pending_stop_signal())
            throw ExitError(exit_code_for_signal(signal),
                            fmt::format("got {} while waiting for NVIDIA's driver", signal_name(signal)));
        if (time_limit.count() > 0 && Clock::now() - began > time_limit)
            throw ExitError(
                kExitTimeout,
                fmt::format(
                    "--timeout of {} passed while waiting for NVIDIA's driver; see what nvidia-smi says",
                    duration_text(time_limit)));
        if (has_spoken || waited < patience / 4) return;
        has_spoken = true;
        say(fmt::format("waiting for NVIDIA's driver on {}, for at most {} for each GPU", host_name(),
                        duration_text(patience)));
    };
}

// For a job whose apps ask for different numbers of GPUs or cores (`need`), returns the number for each rank
// that shares that resource with `node`. For any other job, returns an empty list.
std::vector<int> needs_of_sharers(const std::vector<App>& apps, std::optional<int> App::*need,
                                  const Layout& layout, const NodeAssignment& node,
                                  int NodeAssignment::*group, int NodeAssignment::*first,
                                  int NodeAssignment::*total) {
    if (!(apps[0].*need)) return {};
    std::vector<int> needs(static_cast<std::size_t>(node.*total));
    for (const NodeAssignment& sharer : layout.nodes) {
        for (int index = 0; sharer.*group == node.*group && index < sharer.ranks; ++index)
            needs.at(sharer.*first + index) = *(apps[app_of(apps, sharer.rank_at(index))].*need);
    }
    return needs;
}

// Returns how many of the `others` use the GPUs of `place`, and how many use its cores.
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

// Slurm assigns cores without regard to GPUs. This adds one warning for all ranks whose cores are far from
// their GPUs.
void mention_remote_ranks(placement::Plan& plan, const NodeAssignment& node) {
    placement::IdSet ranks;
    for (int index = 0; index < node.ranks; ++index) {
        if (plan.ranks[static_cast<std::size_t>(index)].remote) ranks.insert(node.rank_at(index));
    }
    if (ranks.empty()) return;
    const bool one = ranks.size() == 1;
    plan.warnings.push_back(
        fmt::format("{} {} on {} {} cores that are not near {}; to get nearer ones, give Slurm "
                    "--exclusive or --gres-flags=enforce-binding",
                    one ? "rank" : "ranks", ranks.text(), node.host, one ? "has" : "have",
                    one ? "its GPU" : "their GPUs"));
}

void mention_unused_wishes(placement::Plan& plan, const PlacementOptions& options,
                           const NodeAssignment& node) {
    if (node.first_local > 0) return;
    if (std::ssize(options.cpu_lists) > node.local_ranks) {
        plan.warnings.push_back(fmt::format(
            "--cpu-list has CPUs for {0} ranks, and this node runs {1}; to use them all, give -n {0}",
            options.cpu_lists.size(), node.local_ranks));
    }
    const auto has_gpus = [](const placement::RankPlan& rank) { return !rank.gpus.empty(); };
    if (options.packed && std::ranges::all_of(plan.ranks, has_gpus))
        plan.warnings.emplace_back(
            "--map-by has no effect on ranks with GPUs, which run near those; choose them with -g");
}

}  // namespace

Placer::Placer(const std::vector<App>& apps, const LayoutOptions& layout, const PlacementOptions& options,
               const Role& role, const os::Environment& environment)
    : apps_(apps),
      layout_(layout),
      options_(options),
      role_(role),
      request_(request_for(options, apps, environment)) {
    if (options.topology.empty()) {
        nvml_ = std::make_shared<NvmlProcess>();
        nvml_->while_waiting = watch_the_start(options.time_limit, nvml_->limit());
        discover();
        nvml_->while_waiting = {};
    } else {
        machine_ = placement::load_machine(options.topology);
    }
    count_all_gpus();
}

void Placer::discover() {
    placement::Discovery discovery = placement::Discovery::needed_for(request_);
    discovery.links |= std::ranges::any_of(apps_, [](const App& app) { return app.rank_gpus > 1; });
    discovery.fabric = role_.has_links();
    discovery.nics |= options_.finds_nics;
    discovery.caches = layout_.mapping.uses_caches();
    discovery.nvml = nvml_;
    std::map<int, std::optional<std::string>> grants;  // asking Slurm takes time
    const auto granted = [&](int gpus) {
        if (!grants.contains(gpus)) grants[gpus] = granted_gpus(gpus);
        return grants[gpus];
    };
    discovery.request = [&](int gpus) { return narrowed(request_, granted(gpus)); };
    host_.emplace(discovery);
    machine_ = host_->machine();
    narrow_to(granted(static_cast<int>(machine_.gpus.size())));
    if (holds_no_gpu_ && (options_.gpus || request_.gpus_per_rank > 1))
        throw Error(
            "GPUs were asked for, but Slurm gave this job or step none here; give Slurm --gpus-per-node");
    if (options_.gpu_health != GpuHealth::off)
        first_notes_ = health_.emplace(*host_, placement::candidate_gpus(machine_, request_)).take_notes();
    if (options_.gpu_health == GpuHealth::enforce) request_.excluded = health_->faults();
}

std::optional<std::string> Placer::granted_gpus(int gpus) const {
    // Like the originals, the drop-ins pass on a list of GPUs that the line names.
    if (options_.leaves_gpus_visible && !apps_.front().setting("CUDA_VISIBLE_DEVICES").empty())
        return std::nullopt;
    return role_.scheduler.allowed_gpus(gpus);
}

Placer::Placer(const std::vector<App>& apps, const LayoutOptions& layout, const PlacementOptions& options,
               const Role& role, const os::Environment& environment, Findings findings)
    : apps_(apps),
      layout_(layout),
      options_(options),
      role_(role),
      request_(request_for(options, apps, environment)),
      machine_(std::move(findings.machine)) {
    narrow_to(findings.granted);
    request_.excluded = std::move(findings.faults);
    count_all_gpus();
}

Placer::Findings Placer::findings() const {
    return {machine_, request_.excluded, narrowed_ ? request_.visible_devices : std::nullopt};
}

void Placer::narrow_to(const std::optional<std::string>& granted) {
    if (!granted) return;
    request_ = narrowed(request_, granted);
    narrowed_ = true;
    holds_no_gpu_ = granted->empty();
}

std::vector<std::string> Placer::health_warnings() const {
    std::vector<std::string> warnings;
    for (const placement::HealthNote& note : first_notes_) warnings.push_back(note_text(note));
    if (options_.gpu_health != GpuHealth::warn) return warnings;
    for (const placement::GpuFault& fault : health_->faults()) {
        if (!machine_.gpus.at(fault.gpu).fault.empty()) continue;  // no plan can use it
        warnings.push_back(fmt::format("GPU {} on {} is used although it is unhealthy: {}", fault.gpu,
                                       host_name(), fault.reason));
    }
    return warnings;
}

void Placer::count_all_gpus() {
    if (options_.all_gpus_per_rank)
        request_.gpus_per_rank = std::max(1, placement::usable_gpu_count(machine_, request_));
}

Offer Placer::offer() const {
    Offer offer{.launcher = role_.launcher,
                .host = host_name(),
                .host_id = host_id(),
                .wanted = layout_.ranks.value_or(role_.default_ranks),
                .gpu_slots = gpu_slots(),
                .gpu_set = placement::gpu_set_id(machine_, request_),
                .core_set = placement::core_set_id(machine_),
                .tasks = layout_.rank_per_gpu ? 0 : role_.tasks,
                .slurm_node = role_.scheduler.node,
                .cpus = machine_.cpus().text(),
                .listed_as = role_.listed_as,
                .gpu_capacity = options_.slots_in(placement::distinct_gpu_count(machine_, request_))};
    offer.lacks_input = role_.lacks_input;
    offer.has_free_place = role_.has_starter && !role_.has_relay;
    std::vector<std::string> faults;
    for (const placement::GpuFault& fault : request_.excluded)
        faults.push_back(fmt::format("{} has an unhealthy GPU {}: {}", offer.host, fault.gpu, fault.reason));
    for (const int gpu : options_.gpu_health == GpuHealth::enforce ? std::set<int>() : gpus()) {
        if (const std::string& fault = machine_.gpus.at(gpu).fault; !fault.empty())
            faults.push_back(
                fmt::format("{} cannot open GPU {}, whatever --gpu-health says: {}", offer.host, gpu, fault));
    }
    offer.gpu_faults = os::join(faults, "\n");
    if (options_.needs_every_gpu && !faults.empty()) throw Error(os::join(faults, ", and "));
    if (layout_.by_slots) offer.parts = count_parts(machine_);
    if (layout_.rank_per_gpu && layout_.ranks_without_gpu && offer.gpu_slots == 0) {
        if (layout_.ranks_without_gpu == 0)
            throw Error("--nproc-per-node gpu was given, but no GPU can be used here");
        offer.wanted = *layout_.ranks_without_gpu;
    }
    // The job's size follows the GPUs that -g names, whether or not they are healthy.
    if (options_.gpus && offer.wanted == 0 && offer.gpu_slots < offer.gpu_capacity && !layout_.total &&
        !layout_.by_slots)
        offer.wanted = offer.gpu_capacity;
    if (placement::distinct_gpu_count(machine_, request_) == 0) refuse_without_gpus(offer);
    for (const int gpu : gpus()) {
        if (offer.clique.empty()) offer.clique = machine_.gpus.at(gpu).fabric.clique;
    }
    offer.lacks_imex_channel = !offer.clique.empty() && host_ && !host_->has_imex_channel();
    if (role_.has_links() && role_.forks) offer.interfaces = own_interfaces();
    if (offer.gpu_slots == 0) return offer;
    for (const placement::IdSet& cpus : placement::near_cpus(machine_, request_))
        offer.near.push_back(cpus.text());
    return offer;
}

// Throws if the job, which has no GPU here, cannot be meant to run without one.
void Placer::refuse_without_gpus(const Offer& offer) const {
    const std::string& host = offer.host;
    // The number of ranks would have followed the GPUs.
    if (!machine_.driver_problem.empty() && offer.wanted == 0 && !layout_.total && !layout_.by_slots)
        throw Error(machine_.driver_problem + ", or give -n to run all the same");
    if (!request_.visible_devices && std::ranges::any_of(machine_.gpus, &placement::Gpu::mig_enabled)) {
        throw Error(
            fmt::format("the GPUs on {} are in MIG mode and have no instances; create some, or set "
                        "CUDA_VISIBLE_DEVICES= to run without a GPU",
                        host));
    }
    if (layout_.rank_per_gpu && !layout_.ranks_without_gpu)
        throw Error(fmt::format(
            "-n gpu was given, but no GPU can be used on {}; see rankrun-info gpus, or give a number", host));
}

placement::Plan Placer::place(const NodeAssignment& node, const Layout& layout) {
    if (node.ranks == 0) return {};

    count_all_gpus();
    failed_since_placing_.clear();
    request_.gpus_of_ranks =
        needs_of_sharers(apps_, &App::rank_gpus, layout, node, &NodeAssignment::gpu_group,
                         &NodeAssignment::gpu_first, &NodeAssignment::gpu_total);
    request_.cores_of_ranks =
        needs_of_sharers(apps_, &App::rank_cores, layout, node, &NodeAssignment::core_group,
                         &NodeAssignment::core_first, &NodeAssignment::core_total);
    request_.ranks = node.ranks;
    request_.gpu_share = {node.gpu_first, node.gpu_total};
    request_.core_share = {node.core_first, node.core_total};
    request_.core_share_near.clear();
    for (const std::string& cpus : node.core_near)
        request_.core_share_near.push_back(placement::IdSet::parse(cpus));
    request_.gpu_share_cpus.clear();
    for (const std::string& cpus : node.gpu_cpus)
        request_.gpu_share_cpus.push_back(placement::IdSet::parse(cpus));
    if (node.gpu_cpus.empty() && !role_.scheduler.node.empty() && !machine_.gpus.empty() &&
        !options_.leaves_gpus_visible)
        request_.gpu_share_cpus.assign(static_cast<std::size_t>(node.gpu_total), machine_.cpus());
    request_.first_cpu_list = node.first_local;
    request_.least_cpus = asked_cpus(node);
    if (const auto quota = options_.topology.empty() ? cpu_quota() : std::nullopt)
        most_threads_ = std::max(1, static_cast<int>(*quota / node.local_ranks));

    rank_apps_.clear();
    for (const int rank : node.all_ranks()) rank_apps_.push_back(&apps_[app_of(apps_, rank)]);
    has_neighbours_ = node.local_ranks > 1;

    // Launchers that share a host must all arrive at the same plan. Under mpirun's and torchrun's rules, the
    // program picks its own GPU.
    const bool may_move = node.ranks == node.local_ranks && !options_.leaves_gpus_visible;
    placement::Request request = request_;
    placement::Plan plan =
        claims_ ? claims_->plan(machine_, request, may_move) : placement::plan(machine_, request);
    placed_gpu_list_ = request.gpu_list;
    for (int index = 0; index < node.ranks; ++index)
        adjust(plan.ranks[static_cast<std::size_t>(index)], *rank_apps_.at(index), wants_no_gpu(index));
    if (layout_.mapping.bind) {
        bind_as_asked(plan, machine_, layout_.mapping, node, apps_);
    } else if (may_use_any_gpu(node)) {
        leave_unbound(plan, machine_);
    }
    if (!role_.scheduler.node.empty() && !layout_.mapping.bind && options_.cpu_lists.empty())
        mention_remote_ranks(plan, node);
    mention_unused_wishes(plan, options_, node);
    return plan;
}

// The candidate places are those of a job that fills the GPUs. Without GPUs, they are those of a job with as
// many ranks as will run here in total. If several launchers split the GPUs, the candidates are this
// launcher's own places.
placement::Plan Placer::place_spawned(const NodeAssignment& node,
                                      const std::vector<const placement::RankPlan*>& running) const {
    if (node.ranks == 0) return {};
    placement::Request request = request_;
    if (!request.gpu_share || request.gpu_share->total == request.ranks ||
        placement::usable_gpu_count(machine_, request) == 0) {
        request = for_whole_host(request);
        if (placement::usable_gpu_count(machine_, request) == 0)
            request.ranks = node.ranks + static_cast<int>(running.size());
    }
    const std::vector<placement::RankPlan> places = placement::plan(machine_, request).ranks;
    std::vector<std::pair<int, int>> crowds;
    for (const placement::RankPlan& place : places) crowds.push_back(crowd_on(place, running));

    placement::Plan plan;
    for (int index = 0; index < node.ranks; ++index) {
        const auto emptiest = std::min_element(crowds.begin(), crowds.end());
        placement::RankPlan& rank =
            plan.ranks.emplace_back(places[static_cast<std::size_t>(emptiest - crowds.begin())]);
        rank.own_cores &= emptiest->second == 0;
        rank.ring_position = index;
        adjust(rank, App(), /*wants_no_gpu=*/false);
        if (emptiest->first > 0)
            plan.warnings = {"spawned ranks share GPUs with other ranks, since too few are free"};
        *emptiest = {emptiest->first + (rank.gpus.empty() ? 0 : 1), emptiest->second + 1};
    }
    return plan;
}

// Under mpirun's and torchrun's rules, a host's only rank sees all GPUs, and may use them all or start a
// process for each. One GPU's share of the cores would then be too few.
bool Placer::may_use_any_gpu(const NodeAssignment& node) const {
    return options_.leaves_gpus_visible && options_.bind_to.empty() && options_.cpu_lists.empty() &&
           !options_.cpus_per_rank && node.local_ranks == 1 &&
           placement::usable_gpu_count(machine_, request_) > 1;
}

bool Placer::wants_no_gpu(int index) const {
    const std::vector<int>& needs = request_.gpus_of_ranks;
    return !needs.empty() && needs.at(request_.gpu_share->first + index) == 0;
}

// Applies the limits that the machine's description does not cover, such as Slurm's GPUs and a CPU quota.
void Placer::adjust(placement::RankPlan& rank, const App& app, bool wants_no_gpu) const {
    if (request_.visibility == placement::Visibility::all && !options_.shows_all_gpus(app) &&
        !rank.gpus.empty())
        show_only_own_gpus(rank);
    if (app.traits.sets_threads)
        std::erase_if(rank.defaults,
                      [](const auto& variable) { return variable.first == "OMP_NUM_THREADS"; });
    // The program picks from all GPUs by its local rank, so the list of visible GPUs changes only if a GPU
    // must be left out.
    if (options_.leaves_gpus_visible && request_.excluded.empty()) {
        std::erase_if(rank.identity, [](const auto& variable) { return variable.first != "RANKRUN_DEVICE"; });
        if (narrowed_) {
            std::ranges::move(
                placement::show_gpus(machine_.vendor, request_, os::split(*request_.visible_devices, ',')),
                std::back_inserter(rank.identity));
            rank.identity.emplace_back("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
        }
    }
    if (options_.leaves_gpus_visible && !request_.excluded.empty()) show_other_gpus(rank);
    if (holds_no_gpu_ || wants_no_gpu) rank.identity = placement::show_gpus(machine_.vendor, request_, {});
    for (auto& [name, value] : rank.defaults) {
        if (name == "OMP_NUM_THREADS" && most_threads_)
            value = std::to_string(std::min(rank.cores, *most_threads_));
    }
}

// Adds the healthy GPUs that no rank has to those that the rank sees.
void Placer::show_other_gpus(placement::RankPlan& rank) const {
    for (auto& [name, value] : rank.identity) {
        if (name != placement::visibility_variable(machine_.vendor)) continue;
        std::vector<std::string> seen = os::split(value, ',');
        for (std::string& gpu : placement::usable_gpu_names(machine_, request_)) {
            if (std::ranges::count(seen, gpu) == 0) seen.push_back(std::move(gpu));
        }
        value = os::join(seen, ",");
    }
}

// For a job in which another app sees all GPUs.
void Placer::show_only_own_gpus(placement::RankPlan& rank) const {
    std::vector<std::string> names;
    for (const placement::PlannedGpu& gpu : rank.gpus) names.push_back(gpu.name);
    placement::Variables own = placement::show_gpus(machine_.vendor, request_, names);
    own.emplace_back("RANKRUN_DEVICE", "0");
    for (auto& [name, value] : rank.identity) {
        for (const auto& replacement : own) {
            if (replacement.first == name) value = replacement.second;
        }
    }
}

bool Placer::has_visibility_to_guess() const {
    return options_.visibility == GpuVisibility::automatic &&
           placement::distinct_gpu_count(machine_, request_) > request_.gpus_per_rank;
}

std::optional<GpuVisibility> Placer::guess_for(int index) const {
    const App& app = *rank_apps_.at(index);
    if (!has_neighbours_ || app.traits.is_native || wants_no_gpu(index) || !has_visibility_to_guess())
        return std::nullopt;
    return options_.shows_all_gpus(app) ? GpuVisibility::all : GpuVisibility::own;
}

int Placer::asked_cpus(const NodeAssignment& node) const {
    return role_.asked_cpus == 0
               ? 0
               : options_.cpus_per_rank.value_or(std::max(1, role_.asked_cpus / node.ranks));
}

std::set<int> Placer::gpus() const {
    const std::vector<int> gpus = placement::candidate_gpus(machine_, request_);
    return {gpus.begin(), gpus.end()};
}

bool Placer::sees_other_gpus() const {
    return machine_.gpus.size() > gpus().size();
}

placement::Plan Placer::place_again(placement::Plan plan, int index) {
    placement::Request request = request_;
    request.gpu_list = placed_gpu_list_;
    // If several launchers split the GPUs, another launcher's rank may have moved to a spare GPU. The only
    // sign of that is a GPU's fault, so include the faults that have healed since.
    if (request.gpu_share->total > request.ranks) {
        for (const auto& [gpu, fault] : failed_since_placing_) request.excluded.push_back(fault);
    }
    plan = placement::replace_rank(machine_, request, std::move(plan), index);
    adjust(plan.ranks.at(static_cast<std::size_t>(index)), *rank_apps_.at(index), wants_no_gpu(index));
    return plan;
}

std::optional<Placer::Health> Placer::poll(placement::HealthMonitor::Depth depth) {
    if (!health_) return std::nullopt;
    const std::lock_guard lock(driver_);
    auto changes = health_->poll(placement::HealthMonitor::Clock::now(), depth);
    auto notes = health_->take_notes();
    if (changes.empty() && notes.empty()) return std::nullopt;
    return Health{std::move(changes), std::move(notes), host_->machine(), health_->faults()};
}

std::unique_lock<std::timed_mutex> Placer::try_driver() const {
    // Use the system clock, because ThreadSanitizer does not know the call that waits on the steady clock.
    return {driver_, std::chrono::system_clock::now() + std::chrono::milliseconds(300)};
}

std::map<int, placement::GpuUse> Placer::gpu_use(const std::set<int>& gpus) const {
    std::map<int, placement::GpuUse> use;
    const std::unique_lock lock = try_driver();
    for (const int gpu : lock ? gpus : std::set<int>()) use[gpu] = placement::gpu_use(*host_, gpu);
    return use;
}

GpuReports Placer::gpu_reports(const std::set<int>& gpus) const {
    GpuReports reports;
    const std::unique_lock lock = try_driver();
    for (const int gpu : lock&& host_ ? gpus : std::set<int>()) {
        // Without a driver, a rank's GPUs are only numbers.
        if (gpu < std::ssize(host_->machine().gpus)) reports[gpu] = GpuReport::of(*host_, gpu);
    }
    return reports;
}

void Placer::accept(const Health& health) {
    machine_ = health.machine;
    if (options_.gpu_health != GpuHealth::enforce) return;
    request_.excluded = health.faults;
    for (const placement::GpuFault& fault : health.faults) failed_since_placing_[fault.gpu] = fault;
}

std::string note_text(const placement::HealthNote& note) {
    if (note.gpu < 0) return fmt::format("on {}, {}", host_name(), note.text);
    return fmt::format("GPU {} on {} stays in use, but {}", note.gpu, host_name(), note.text);
}

std::set<int> gpu_numbers(const placement::RankPlan& plan) {
    std::set<int> gpus;
    for (const placement::PlannedGpu& gpu : plan.gpus) {
        if (gpu.index) gpus.insert(*gpu.index);
    }
    return gpus;
}

std::string gpu_text(const placement::RankPlan& plan) {
    std::string text;
    for (const placement::PlannedGpu& gpu : plan.gpus) {
        text.append(text.empty() ? "" : ",").append(gpu.index ? std::to_string(*gpu.index) : gpu.name);
    }
    return text;
}

std::string unused_gpus_text(int gpus, int tasks, const std::string& host) {
    return fmt::format(
        "each task is one rank with one GPU, which leaves {} of {} unused on {}; "
        "-n gpu starts a rank for each, and --gpus-per-rank gives a rank several",
        gpus - tasks, gpus, host);
}

std::string judge_binding(const placement::Binding& binding, placement::BindResult result, int rank,
                          const PlacementOptions& options) {
    if (result.ok() || (!options.bind_strict && options.bind_to.empty())) return "";
    const std::string text = fmt::format("rank {}: {}", rank, binding.explain(result));
    if (options.bind_strict) throw Error(text + "; without --bind-strict it would run unbound");
    return text + "; it runs without that binding";
}

}  // namespace rankrun::launcher
