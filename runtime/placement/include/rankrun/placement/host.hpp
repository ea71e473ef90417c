// Discovers this host's cores, memory, GPUs and NICs, within the caller's cpuset and allowed memory nodes.
#pragma once

#include <rankrun/placement/nvml_helper.hpp>
#include <rankrun/placement/plan.hpp>

#include <memory>
#include <string>

namespace rankrun::placement {

/// Selects what to discover besides cores and NUMA nodes. Each item adds start-up time.
struct Discovery {
    bool gpus = true;     ///< each GPU's PCI address, UUID, MIG instances and near CPUs
    bool models = false;  ///< model names, which tell whether CUDA's order can differ from nvidia-smi's
    bool links = false;   ///< NVLink and peer access between GPUs
    bool fabric = false;  ///< each GPU's NVLink fabric
    bool nics = false;
    bool caches = false;
    /// Keeps hwloc from loading its plugins, which takes over 10 ms. This briefly sets an environment
    /// variable, so turn it off if other threads may be reading the environment.
    bool skip_plugins = true;
    std::string sysfs = "/sys";
    std::string devices = "/dev";
    /// Returns the request that will be planned, given the number of GPUs. If this is set, the GPUs that the
    /// request cannot see stay unopened where possible, so that another job's sick GPU does no harm.
    std::function<Request(int gpus)> request;
    /// If this is null, NVML is loaded into this process, and its calls have no deadline.
    std::shared_ptr<NvmlHelper> nvml;

    /// Returns the minimum that plan() needs for this request. To display a plan, turn on `nics` as well.
    static Discovery needed_for(const Request& request);
    static Discovery everything();
};

class Host {
public:
    /// Discovers the host. Throws PlacementError if hwloc cannot read the machine. A missing or broken GPU
    /// driver is not an error.
    explicit Host(const Discovery& wanted = {});
    Host(Host&&) noexcept;
    Host& operator=(Host&&) noexcept;
    ~Host();

    const Machine& machine() const;
    /// Returns the version of the GPU driver, or "" if it is unknown.
    std::string driver_version() const;
    /// Whether this process may use an IMEX channel, without which CUDA cannot use NVLink between nodes.
    bool has_imex_channel() const;

    /// Returns an hwloc_topology_t, which is valid while this object lives. It has the packages, caches,
    /// cores and NUMA nodes of the whole cgroup, but no I/O devices. The first call loads it.
    void* hwloc_topology() const;

    struct State;
    /// For the library's internal use.
    State& state() const { return *state_; }

private:
    std::unique_ptr<State> state_;
};

}  // namespace rankrun::placement
