// The launcher's use of the placement library: from options to a request, and from a seat to a plan.
#pragma once

#include <condition_variable>
#include <rankrun/placement.hpp>
#include <thread>

#include "context/context.hpp"
#include "link/messages.hpp"
#include "supervision/event_loop.hpp"

namespace rankrun::launcher {

class Placer {
public:
    /// Discovers the machine, or reads --topology, and checks the GPUs.
    Placer(const Options& options, const Context& context, const os::Environment& environment);
    ~Placer();

    Offer offer() const;
    placement::Plan place(const Seat& seat);
    /// `plan` is the last that place() or this returned.
    placement::Plan place_again(placement::Plan plan, int index) const;

    /// What Slurm was asked to give each of the seat's ranks; 0 if it was not.
    int asked_cpus(const Seat& seat) const;
    /// Whether the driver shows GPUs besides those that this launcher may use, and so no cgroup hides them.
    bool sees_other_gpus() const;

    void* topology() const { return host_->hwloc_topology(); }

    /// Watches the GPUs from a thread, because a call to a failing driver can block. `on_change` runs on the
    /// loop, when later plans already take the change into account.
    void watch(EventLoop& loop, std::function<void(const placement::HealthChange&)> on_change);

    /// Has the GPUs polled now, and then runs `done` on the loop. False if they are not watched.
    bool poll_now(Callback done);

private:
    void adjust(placement::RankPlan& rank) const;

    const Options& options_;
    const Context& context_;
    std::string slurm_node_;
    placement::Request request_;
    std::optional<int> most_threads_;  // of a rank, under a CPU quota
    bool holds_no_gpu_ = false;        // on a node whose GPUs Slurm manages
    placement::Machine machine_;
    // Once watch() has been called, only its thread may use these two, apart from the host's topology.
    std::optional<placement::Host> host_;
    std::optional<placement::HealthMonitor> health_;

    std::mutex mutex_;
    std::condition_variable wake_;
    Callback after_poll_;
    bool closed_ = false;
    std::thread watcher_;
};

/// "3", or "2,3", as a message names a rank's GPUs; empty for none.
std::string gpu_text(const placement::RankPlan& plan);

/// What a refused binding leads to: nothing, or the warning returned, or under --bind-strict an exception.
std::string judge_binding(const placement::Binding& binding, placement::BindResult result, int rank,
                          const Options& options);

}  // namespace rankrun::launcher
