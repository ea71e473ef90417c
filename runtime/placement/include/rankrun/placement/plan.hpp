// Plans which GPUs, cores, memory and NICs each rank gets. All functions here are pure, and throw
// PlacementError if a request cannot be met.
#pragma once

#include <rankrun/placement/machine.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rankrun::placement {

enum class Visibility { own, all };

/// Which resources to bind. By default, cores are bound, near memory is preferred, and NICs are not bound. To
/// express --bind-to, set `named`, and set exactly the members that the user listed ("none" lists none).
struct BindTo {
    bool named = false;
    bool cpu = true;
    bool memory = true;  ///< a preference by default; strict (MPOL_BIND) if `named` is set
    bool network = false;
};

/// Used when several requests, such as those of several launchers, split the same GPUs or the same cores on a
/// host. They have `total` ranks together, and this request's ranks start at index `first`.
struct Share {
    int first = 0;
    int total = 0;
    bool operator==(const Share&) const = default;
};

struct GpuFault {
    int gpu = 0;  ///< the GPU's Gpu::index
    std::string reason;
    /// True if the GPU has stopped answering. CUDA may then number the other GPUs differently, so plans name
    /// GPUs by UUID.
    bool lost = false;
};

using Variables = std::vector<std::pair<std::string, std::string>>;

/// Which CPUs a rank is bound to:
///
///     share    its share of the cores
///     core     one core, unless the request asks for more per rank
///     numa     the whole NUMA node that holds its share
///     socket   the whole socket that holds its share
enum class Width { share, core, numa, socket };

struct Request {
    /// The number of ranks. By default, one for every `gpus_per_rank` usable GPUs, and at least 1.
    std::optional<int> ranks;
    std::optional<std::string> visible_devices;  ///< the inherited CUDA_VISIBLE_DEVICES
    std::optional<std::string> device_order;     ///< the inherited CUDA_DEVICE_ORDER
    std::optional<std::string> gpu_list;         ///< the argument of -g
    int gpus_per_rank = 1;
    std::optional<int> cpus_per_rank;  ///< counts whole cores, not hardware threads
    Visibility visibility = Visibility::own;
    BindTo bind;
    std::vector<GpuFault> excluded;
    std::optional<Share> gpu_share, core_share;  ///< by default, this request has the host to itself

    /// For requests that split the same cores but have different GPUs: the near_cpus() of all their ranks, in
    /// the order of `core_share`. Without it, the cores are split evenly, regardless of GPUs.
    std::vector<IdSet> core_share_near;

    /// For ranks that split the same GPUs and are already confined to CPUs, as Slurm's tasks are: each rank's
    /// CPUs, in the order of `gpu_share`. As many ranks as possible then get GPUs near their CPUs, unless
    /// `gpu_list` fixes the order.
    std::vector<IdSet> gpu_share_cpus;
    /// The minimum number of hardware threads per rank, if the machine has enough, even if some are then far
    /// from the rank's GPUs. `cpus_per_rank` overrides it.
    int least_cpus = 0;

    /// For ranks with different needs, these replace `gpus_per_rank` and `cpus_per_rank`. They hold one
    /// number for each rank of `gpu_share` and of `core_share`. In `gpus_of_ranks`, 0 means no GPU. In
    /// `cores_of_ranks`, 0 means an even share of the cores that the other ranks leave.
    std::vector<int> gpus_of_ranks, cores_of_ranks;
    bool expects_sharing = false;  ///< do not warn if there are more ranks than GPUs

    Width width = Width::share;
    bool packed = false;  ///< ranks without GPUs fill one socket first
    /// Explicit CPUs for each of the host's ranks, which replace the automatic assignment of cores. This
    /// request's ranks start at index `first_cpu_list`.
    std::vector<IdSet> cpu_lists;
    int first_cpu_list = 0;

    /// The inherited values of ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL, where set.
    Variables amd_lists;

    /// Returns a default request with the variables that select GPUs filled in. `variable` looks up an
    /// environment variable by name.
    static Request inheriting(const std::function<std::optional<std::string>(const char*)>& variable);
};

struct PlannedGpu {
    std::optional<int> index;  ///< its Gpu::index; without a driver, the index that the user gave
    std::string pci, uuid;     ///< empty if unknown; a MIG instance has its own UUID
    std::string name;          ///< its entry in the variable that visibility_variable() names
};

enum class MemoryPolicy { inherit, preferred, bind };

struct RankPlan {
    std::vector<PlannedGpu> gpus;
    IdSet cpus;              ///< the CPUs that the rank may run on; all allowed ones if `bind_cpus` is off
    int cores = 0;           ///< its number of whole cores; 0 only if the topology has no cores
    bool own_cores = false;  ///< no other rank was assigned the same cores
    bool remote = false;     ///< the rank runs on cores that are not near its GPUs
    IdSet numa;
    std::vector<std::string> nics;  ///< the nearest active ports, whether or not the rank is bound to them
    int ring_position = 0;          ///< its position in the best GPU ring of this plan's ranks

    bool bind_cpus = false;
    MemoryPolicy memory = MemoryPolicy::inherit;

    /// Variables that override the user's environment: those of show_gpus(), RANKRUN_DEVICE and, where
    /// needed, CUDA_DEVICE_ORDER.
    Variables identity;
    /// Variables to set only if the user has not: OMP_NUM_THREADS, NCCL_TESTS_DEVICE, and those that
    /// choose NICs, which are UCX_NET_DEVICES, FI_CXI_DEVICE_NAME and MPICH_OFI_NIC_POLICY.
    Variables defaults;
};

struct Plan {
    std::vector<RankPlan> ranks;
    /// Messages without a prefix or a newline. If several requests split a host, only the first gets the
    /// warnings that apply to all of them.
    std::vector<std::string> warnings;
    /// The GPUs of every rank of `gpu_share`, as indices into the list of usable GPUs. replace_rank() needs
    /// it.
    std::vector<std::vector<int>> gpu_deal;
    /// An informational message about cores that stay idle, or empty. Unlike a warning, it reports no
    /// problem.
    std::string note;
};

/// Plans all ranks of the request. A rank whose GPU is excluded gets the best healthy spare, and the other
/// ranks keep the GPUs that they would have had anyway. If there is no spare, this throws, unless the request
/// would share GPUs even if all were healthy.
Plan plan(const Machine& machine, const Request& request);

/// Returns `current` with rank `rank` placed again, choosing spares as plan() does. `request` must be the
/// request that produced `current`, with `excluded` updated. The result has no warnings.
Plan replace_rank(const Machine& machine, const Request& request, Plan current, int rank);

/// Returns how many healthy GPUs the request may use. Each repeat in -g and each MIG instance counts as one.
/// Divide by `gpus_per_rank` to get a number of ranks.
int usable_gpu_count(const Machine& machine, const Request& request);

/// Returns the PlannedGpu::name of each of those GPUs.
std::vector<std::string> usable_gpu_names(const Machine& machine, const Request& request);

/// Returns how many distinct GPUs and MIG instances the request may use, healthy or not.
int distinct_gpu_count(const Machine& machine, const Request& request);

/// Returns the indices of all GPUs that the request may use, healthy or not. These are the GPUs to monitor.
std::vector<int> candidate_gpus(const Machine& machine, const Request& request);

/// Returns, for each of the request's ranks, the CPUs near its GPUs. A set is empty if they are unknown.
std::vector<IdSet> near_cpus(const Machine& machine, const Request& request);

/// Returns "CUDA_VISIBLE_DEVICES" or "ROCR_VISIBLE_DEVICES".
const char* visibility_variable(Vendor vendor);

/// Returns the variables that make exactly these GPUs visible to a process. `names` holds PlannedGpu::name
/// values.
Variables show_gpus(Vendor vendor, const Request& request, const std::vector<std::string>& names);

/// Throws PlacementError if `list` is not valid syntax for -g.
void check_gpu_list(std::string_view list);

/// These return ids that are equal for two launchers on a host if the launchers have the same GPUs, or the
/// same cores, to assign.
std::string gpu_set_id(const Machine& machine, const Request& request);
std::string core_set_id(const Machine& machine);

}  // namespace rankrun::placement
