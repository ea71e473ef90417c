// The launcher's use of the placement library: from the job to a request, and from a seat to a plan.
#pragma once

#include <functional>
#include <mutex>
#include <rankrun/placement.hpp>
#include <set>

#include "job/options.hpp"
#include "job/orders.hpp"
#include "job/role.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

class Placer {
public:
    /// Discovers the machine, or reads --topology, and checks the GPUs.
    Placer(const std::vector<App>& apps, const LayoutOptions& layout, const PlacementOptions& options,
           const Role& role, const os::Environment& environment);

    Offer offer() const;
    int gpu_slots() const { return placement::usable_gpu_count(machine_, request_) / request_.gpus_per_rank; }
    /// About the GPUs that are used although they are unhealthy.
    std::vector<std::string> health_warnings() const;
    /// For job 0. `seat` is one of the layout's.
    placement::Plan place(const NodeAssignment& node, const Layout& layout);
    /// Where the fewest of the `running` ranks are.
    placement::Plan place_spawned(const NodeAssignment& node,
                                  const std::vector<const placement::RankPlan*>& running) const;
    /// `plan` is the last that place() or this returned. Throws PlacementError if no GPU is left for that
    /// rank.
    placement::Plan place_again(placement::Plan plan, int index) const;

    /// What Slurm was asked to give each of the seat's ranks; 0 if it was not.
    int asked_cpus(const NodeAssignment& node) const;
    /// Whether the driver shows GPUs besides those that this launcher may use, and so no cgroup hides them.
    bool sees_other_gpus() const;

    /// Those that this launcher may use, healthy or not.
    std::set<int> gpus() const;
    std::string driver_version() const { return host_->driver_version(); }
    void* topology() const { return host_->hwloc_topology(); }

    /// What a poll of the GPUs found.
    struct Health {
        std::vector<placement::HealthChange> changes;
        std::vector<placement::HealthNote> notes;
        placement::Machine machine;
        decltype(placement::Request::excluded) faults;
    };
    bool can_poll() const { return health_ && health_->active(); }
    /// May block, and may run on another thread than all else. Gives nothing if nothing has changed.
    std::optional<Health> poll();
    /// By GPU. May block, and may run on any thread; gives nothing while a poll is stuck in the driver.
    std::map<int, placement::GpuUse> gpu_use(const std::set<int>& gpus) const;
    /// Later plans take it into account.
    void accept(const Health& health);

private:
    void adjust(placement::RankPlan& rank, bool wants_no_gpu) const;
    bool wants_no_gpu(int index) const;
    void count_all_gpus();

    const std::vector<App>& apps_;
    const LayoutOptions& layout_;
    const PlacementOptions& options_;
    const Role& role_;

    placement::Request request_;
    std::map<int, placement::GpuFault> failed_since_placing_;  // by GPU, even if it has healed
    std::optional<int> most_threads_;                          // of a rank, under a CPU quota
    bool narrowed_ = false, holds_no_gpu_ = false;  // on a node whose GPUs Slurm manages, but does not hide
    placement::Machine machine_;
    // Once polling has begun, this guards the next two, apart from the host's topology.
    mutable std::timed_mutex driver_;
    std::optional<placement::Host> host_;
    std::optional<placement::HealthMonitor> health_;
};

/// "3", or "2,3", as a message names a rank's GPUs; empty for none.
std::string gpu_text(const placement::RankPlan& plan);

/// What a refused binding leads to: nothing, or the warning returned, or under --bind-strict an exception.
std::string judge_binding(const placement::Binding& binding, placement::BindResult result, int rank,
                          const PlacementOptions& options);

}  // namespace rankrun::launcher
