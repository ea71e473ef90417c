#include "agent/placer.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "link/addresses.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

placement::Request request_for(const Options& options, const os::Environment& environment) {
    placement::Request request;
    request.visible_devices = environment.get("CUDA_VISIBLE_DEVICES");
    request.device_order = environment.get("CUDA_DEVICE_ORDER");
    request.gpu_list = options.gpus;
    request.gpus_per_rank = options.gpus_per_rank.value_or(1);
    request.cpus_per_rank = options.cpus_per_rank;
    request.visibility = options.all_gpus_visible ? placement::Visibility::all : placement::Visibility::own;
    if (!options.bind_to.empty()) {
        const auto named = [&options](const char* kind) {
            return std::any_of(options.bind_to.begin(), options.bind_to.end(),
                               [kind](const std::string& word) { return word == kind || word == "all"; });
        };
        request.bind = {
            .named = true, .cpu = named("cpu"), .memory = named("memory"), .network = named("network")};
    }
    return request;
}

}  // namespace

Placer::Placer(const Options& options, const os::Environment& environment)
    : request_(request_for(options, environment)), wanted_(options.ranks) {
    if (!options.topology.empty()) {
        machine_ = placement::load_machine(options.topology);
        return;
    }
    placement::Discovery discovery = placement::Discovery::needed_for(request_);
    discovery.nics |= options.dry_run || options.verbose;
    host_.emplace(discovery);
    machine_ = host_->machine();
    health_.emplace(*host_, placement::candidate_gpus(machine_, request_));
    request_.excluded = health_->faults();
}

Placer::~Placer() {
    {
        const std::lock_guard lock(mutex_);
        closed_ = true;
    }
    wake_.notify_one();
    if (watcher_.joinable()) watcher_.join();
}

Offer Placer::offer(int launcher) const {
    Offer offer{.launcher = launcher,
                .host = host_name(),
                .host_id = host_id(),
                .wanted = wanted_.value_or(0),
                .gpu_slots = placement::usable_gpu_count(machine_, request_) / request_.gpus_per_rank,
                .gpu_set = placement::gpu_set_id(machine_, request_),
                .core_set = placement::core_set_id(machine_)};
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
    return placement::plan(machine_, request_);
}

placement::Plan Placer::place_again(placement::Plan plan, int index) const {
    return placement::replace_rank(machine_, request_, std::move(plan), index);
}

void Placer::watch(EventLoop& loop, std::function<void(const placement::HealthChange&)> on_change) {
    if (!health_ || !health_->active()) return;
    watcher_ = std::thread([this, &loop, on_change = std::move(on_change)] {
        for (;;) {
            std::unique_lock lock(mutex_);
            wake_.wait_for(lock, std::chrono::seconds(1), [this] { return closed_ || after_poll_; });
            if (closed_) return;
            const Callback done = std::exchange(after_poll_, {});
            lock.unlock();
            if (auto changes = health_->poll(); !changes.empty()) {
                loop.post([this, on_change, changes = std::move(changes), machine = host_->machine(),
                           faults = health_->faults()] {
                    machine_ = machine;
                    request_.excluded = faults;
                    for (const placement::HealthChange& change : changes) on_change(change);
                });
            }
            if (done) loop.post(done);
        }
    });
}

bool Placer::poll_now(Callback done) {
    if (!watcher_.joinable()) return false;
    const std::lock_guard lock(mutex_);
    after_poll_ = std::move(done);
    wake_.notify_one();
    return true;
}

std::string gpu_text(const placement::RankPlan& plan) {
    std::string text;
    for (const placement::PlannedGpu& gpu : plan.gpus) {
        text.append(text.empty() ? "" : ",").append(gpu.index ? std::to_string(*gpu.index) : gpu.name);
    }
    return text;
}

std::string judge_binding(const placement::Binding& binding, placement::BindResult result, int rank,
                          const Options& options) {
    if (result.ok() || (!options.bind_strict && options.bind_to.empty())) return "";
    const std::string text = fmt::format("rank {}: {}", rank, binding.explain(result));
    if (options.bind_strict) throw Error(text + "; without --bind-strict it would run unbound");
    return text + "; it runs without that binding";
}

}  // namespace rankrun::launcher
