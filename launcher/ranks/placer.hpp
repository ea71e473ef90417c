// The launcher's interface to the placement library. It turns the job's options into a placement request, and
// a node assignment into a plan.
#pragma once

#include <functional>
#include <mutex>
#include <rankrun/placement.hpp>
#include <set>

#include "job/options.hpp"
#include "job/orders.hpp"
#include "job/role.hpp"
#include "os/environment.hpp"
#include "ranks/claims.hpp"
#include "ranks/gpu_report.hpp"
#include "ranks/nvml_helper.hpp"
#include "ranks/placement_request.hpp"

namespace rankrun::launcher {

class Placer {
public:
    /// Discovers the machine, or reads it from --topology, and checks the GPUs' health.
    Placer(const std::vector<App>& apps, const LayoutOptions& layout, const PlacementOptions& options,
           const Role& role, const os::Environment& environment);

    /// The result of that discovery, with which another process can plan for this one.
    struct Findings {
        placement::Machine machine;
        std::vector<placement::GpuFault> faults;
        std::optional<std::string> granted;  ///< the result of Scheduler::allowed_gpus
    };
    Placer(const std::vector<App>& apps, const LayoutOptions& layout, const PlacementOptions& options,
           const Role& role, const os::Environment& environment, Findings findings);
    Findings findings() const;
    /// The virtual methods are overridden for a launcher that tasks share; see ranks/tasks/task_placer.hpp.
    virtual ~Placer() = default;

    /// Makes place() avoid what the user's other jobs have claimed, and claim what it chooses.
    virtual void use_claims(const std::string& private_folder) { claims_.emplace(private_folder); }

    virtual Offer offer() const;
    virtual int gpu_slots() const {
        return placement::usable_gpu_count(machine_, request_) / request_.gpus_per_rank;
    }
    /// Returns a warning for each GPU that is used although the first check has found something.
    std::vector<std::string> health_warnings() const;
    /// Plans this launcher's ranks of job 0. `node` is one of `layout.nodes`.
    virtual placement::Plan place(const NodeAssignment& node, const Layout& layout);
    /// Plans the ranks of a spawned job, on the GPUs and cores that the fewest of the `running` ranks use.
    placement::Plan place_spawned(const NodeAssignment& node,
                                  const std::vector<const placement::RankPlan*>& running) const;
    /// Plans the rank at `index` again. `plan` is the latest result of place() or place_again(). Throws
    /// PlacementError if no GPU is left for that rank.
    virtual placement::Plan place_again(placement::Plan plan, int index);

    /// Whether --gpu-visibility is auto, and this launcher has more GPUs than one rank gets.
    virtual bool has_visibility_to_guess() const;
    /// Returns what --gpu-visibility auto chose for the rank at `index` in the latest place(). Returns
    /// nothing if the choice cannot be wrong, or was the user's.
    virtual std::optional<GpuVisibility> guess_for(int index) const;

    /// Returns how many CPUs Slurm was asked to give each of the node's ranks, or 0 if it was not asked.
    virtual int asked_cpus(const NodeAssignment& node) const;
    /// Whether the driver shows GPUs that this launcher may not use, which means that no cgroup hides them.
    bool sees_other_gpus() const;

    /// Returns the GPUs that this launcher may use, healthy or not.
    std::set<int> gpus() const;
    const placement::Machine& machine() const { return machine_; }
    std::string driver_version() const { return host_->driver_version(); }
    void* topology() const { return host_->hwloc_topology(); }
    /// Ends NVML's helper process.
    void close_driver() {
        if (nvml_) nvml_->close();
    }

    /// What a poll of the GPUs found.
    struct Health {
        std::vector<placement::HealthChange> changes;
        std::vector<placement::HealthNote> notes;
        placement::Machine machine;
        decltype(placement::Request::excluded) faults;
    };
    bool can_poll() const { return health_ && health_->active(); }
    /// Polls the GPUs' health, and returns nothing if it has not changed. This may block, and may run on a
    /// different thread from the other methods.
    std::optional<Health> poll(placement::HealthMonitor::Depth depth);
    /// Returns the usage of each GPU, or an empty map while poll() is stuck in the driver. This may block,
    /// and may run on any thread.
    std::map<int, placement::GpuUse> gpu_use(const std::set<int>& gpus) const;
    /// Like gpu_use(), with more about each GPU.
    GpuReports gpu_reports(const std::set<int>& gpus) const;
    /// Stores the result of a poll, so that later plans take it into account.
    virtual void accept(const Health& health);

private:
    void adjust(placement::RankPlan& rank, const App& app, bool wants_no_gpu) const;
    void show_only_own_gpus(placement::RankPlan& rank) const;
    void show_other_gpus(placement::RankPlan& rank) const;
    bool may_use_any_gpu(const NodeAssignment& node) const;
    bool wants_no_gpu(int index) const;
    void discover();
    std::optional<std::string> granted_gpus(int gpus) const;
    void count_all_gpus();
    void refuse_without_gpus(const Offer& offer) const;
    std::unique_lock<std::timed_mutex> try_driver() const;
    void narrow_to(const std::optional<std::string>& granted);

    const std::vector<App>& apps_;
    const LayoutOptions& layout_;
    const PlacementOptions& options_;
    const Role& role_;

    placement::Request request_;
    std::optional<Claims> claims_;
    std::optional<std::string> placed_gpu_list_;               // the GPUs that the latest place() chose from
    std::vector<const App*> rank_apps_;                        // of the ranks in the latest place()
    bool has_neighbours_ = false;                              // this host runs several ranks
    std::map<int, placement::GpuFault> failed_since_placing_;  // by GPU; kept even if the GPU recovers
    std::optional<int> most_threads_;                          // per rank; set if there is a CPU quota
    /// On a node whose GPUs Slurm manages but does not hide: whether the request is limited to the GPUs that
    /// Slurm granted, and whether Slurm granted none.
    bool narrowed_ = false, holds_no_gpu_ = false;
    std::vector<placement::HealthNote> first_notes_;
    placement::Machine machine_;
    // Once polling has begun, this mutex guards `host_` and `health_`, except for the host's topology.
    mutable std::timed_mutex driver_;
    std::shared_ptr<NvmlProcess> nvml_;
    std::optional<placement::Host> host_;
    std::optional<placement::HealthMonitor> health_;
};

std::string note_text(const placement::HealthNote& note);

std::set<int> gpu_numbers(const placement::RankPlan& plan);
/// Returns a rank's GPUs as messages name them, such as "3" or "2,3". Returns "" if it has none.
std::string gpu_text(const placement::RankPlan& plan);

/// Returns the notice for a node on which Slurm's tasks, with one GPU each, leave some of `gpus` unused.
std::string unused_gpus_text(int gpus, int tasks, const std::string& host);

/// Decides what to do if the kernel refused a binding. Throws under --bind-strict, returns a warning if the
/// user asked for the binding, and otherwise returns "".
std::string judge_binding(const placement::Binding& binding, placement::BindResult result, int rank,
                          const PlacementOptions& options);

}  // namespace rankrun::launcher
