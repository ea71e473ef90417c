#include <rankrun/placement/binding.hpp>
#include <rankrun/placement/error.hpp>

#include "discovery/host_state.hpp"
#include "discovery/kfd.hpp"
#include "discovery/nvidia.hpp"
#include "discovery/sysfs.hpp"
#include "plan/gpu_lists.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace rankrun::placement {
namespace {

/// Clears HWLOC_PLUGINS_PATH while it exists. hwloc loads every plugin at its first initialization, which
/// pulls in OpenCL, X11 and libxml2, and it has no API to prevent that.
class NoPlugins {
public:
    NoPlugins() {
        if (const char* value = std::getenv(variable)) saved_ = value;
        setenv(variable, "", 1);
    }
    NoPlugins(const NoPlugins&) = delete;
    NoPlugins& operator=(const NoPlugins&) = delete;
    ~NoPlugins() {
        if (saved_) {
            setenv(variable, saved_->c_str(), 1);
        } else {
            unsetenv(variable);
        }
    }

private:
    static constexpr const char* variable = "HWLOC_PLUGINS_PATH";
    std::optional<std::string> saved_;
};

Topology load_this_host(bool skip_plugins, bool with_caches) {
    std::optional<NoPlugins> guard;
    if (skip_plugins) guard.emplace();
    Topology topology = new_topology();
    guard.reset();
    // Disable the x86 backend. It migrates the caller to each CPU in turn to run CPUID, and finds nothing
    // that a plan needs.
    hwloc_topology_set_components(topology.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    // Caches account for most of the reads from sysfs, and few callers use them.
    if (!with_caches) {
        hwloc_topology_set_cache_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
    }
#if HWLOC_API_VERSION >= 0x00020800
    // Detecting CPU kinds takes three more reads per CPU, so skip it on large machines, which have only one
    // kind.
    const bool may_mix_kinds = sysconf(_SC_NPROCESSORS_ONLN) <= 64;
    hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                                 (may_mix_kinds ? 0 : HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS));
#endif
    if (hwloc_topology_load(topology.get()) != 0) {
        throw PlacementError(std::string("hwloc cannot read this machine: ") + std::strerror(errno) +
                             "; check that /sys is mounted, and any HWLOC_ variables");
    }
    return topology;
}

/// Restricts the machine to the binding inherited from taskset, numactl or srun. hwloc has already removed
/// what the cgroup forbids.
void keep_inherited(Machine& machine) {
    const CurrentBinding inherited = current_binding();
    machine.memory_policy_inherited =
        !inherited.memory_policy.empty() && inherited.memory_policy != "default";
    if (inherited.memory_policy == "bind") machine.numa = inherited.numa;
    for (Core& core : machine.cores) {
        if (!inherited.cpus.empty()) core.cpus = core.cpus & inherited.cpus;
    }
    std::erase_if(machine.cores, [](const Core& core) { return core.cpus.empty(); });
}

}  // namespace

Discovery Discovery::needed_for(const Request& request) {
    Discovery needed;
    if (request.visible_devices) {
        const std::vector<GpuName> names = parse_visible_devices(*request.visible_devices).names;
        needed.gpus = !names.empty() || !request.amd_lists.empty();
        needed.models =
            request.device_order != "PCI_BUS_ID" &&
            std::any_of(names.begin(), names.end(), [](const GpuName& name) { return name.index; });
    }
    needed.links = request.gpus_per_rank > 1 && !request.gpu_list;
    needed.nics = request.bind.network;
    needed.request = [request](int /*gpus*/) { return request; };
    return needed;
}

Discovery Discovery::everything() {
    return {.gpus = true, .models = true, .links = true, .fabric = true, .nics = true};
}

Host::State::State(const Discovery& discovery)
    : wanted(discovery),
      topology(load_this_host(wanted.skip_plugins, wanted.caches)),
      map(topology.get()),
      machine(read_cpus(topology.get(), map)) {
    if (hwloc_topology_is_thissystem(topology.get())) keep_inherited(machine);
    if (wanted.nics) machine.nics = find_nics(wanted.sysfs, map);
    if (wanted.gpus) driver = nvml::Driver::open(wanted.nvml, machine.driver_problem);
    if (wanted.gpus && !driver && machine.driver_problem.empty()) find_amd_gpus(wanted, map, machine);
    if (driver) find_nvidia_gpus(*this);
    wanted.request = nullptr;  // it may refer to the caller's variables
}

Host::Host(const Discovery& wanted) : state_(std::make_unique<State>(wanted)) {}
Host::Host(Host&&) noexcept = default;
Host& Host::operator=(Host&&) noexcept = default;
Host::~Host() = default;

const Machine& Host::machine() const {
    return state_->machine;
}

std::string Host::driver_version() const {
    if (state_->driver) return state_->driver->version();
    if (state_->machine.vendor != Vendor::amd) return "";
    const std::string text = sysfs_text(state_->wanted.sysfs + "/module/amdgpu/version");
    return text.substr(0, text.find('\n'));
}

bool Host::has_imex_channel() const {
    return count_allowed_devices(state_->wanted.devices + "/nvidia-caps-imex-channels", "channel") > 0;
}

void* Host::hwloc_topology() const {
    // No need to skip plugins: hwloc looks for them only while no topology exists, and this Host has one.
    if (!state_->with_caches) state_->with_caches = load_this_host(false, true);
    return state_->with_caches.get();
}

}  // namespace rankrun::placement
