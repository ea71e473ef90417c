// Discovery of this host, within the caller's cpuset and allowed memory nodes.
#pragma once

#include <rankrun/placement/plan.hpp>

#include <memory>
#include <string>

namespace rankrun::placement {

/// What to find out, besides cores and NUMA nodes. Each item costs start-up time.
struct Discovery {
    bool gpus = true;     ///< PCI address, UUID, MIG instances, near CPUs
    bool models = false;  ///< tells whether CUDA's order can differ from nvidia-smi's
    bool links = false;   ///< NVLink and peer access
    bool nics = false;
    /// Keeps hwloc from loading its plugins, which takes over 10 ms, by setting a variable for a moment.
    /// Turn it off if other threads may be reading the environment.
    bool skip_plugins = true;
    std::string sysfs = "/sys";
    std::string devices = "/dev";

    /// The least that plan() needs for this request. To show a plan, turn `nics` on as well.
    static Discovery needed_for(const Request& request);
    static Discovery everything();
};

class Host {
public:
    /// Throws PlacementError if hwloc cannot read the machine. A missing or broken driver is no error.
    explicit Host(const Discovery& wanted = {});
    Host(Host&&) noexcept;
    Host& operator=(Host&&) noexcept;
    ~Host();

    const Machine& machine() const;
    /// Of the GPUs' driver; empty if unknown.
    std::string driver_version() const;

    /// The hwloc_topology_t, valid while this object lives: packages, caches, cores and NUMA nodes of the
    /// whole cgroup, with no I/O devices. The first call loads it.
    void* hwloc_topology() const;

    struct State;
    /// For the library's own use.
    State& state() const { return *state_; }

private:
    std::unique_ptr<State> state_;
};

}  // namespace rankrun::placement
