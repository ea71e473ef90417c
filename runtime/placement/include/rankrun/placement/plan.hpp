// The plan: which GPUs, cores, memory and NICs each rank gets. Everything here is a pure function.
// Requests that cannot be met throw PlacementError.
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

/// As constructed, the default: cores bound, near memory preferred, NICs left alone.
/// For --bind-to, set `named` and exactly the members that were named; "none" names none.
struct BindTo {
    bool named = false;
    bool cpu = true;
    bool memory = true;  ///< preferred by default, MPOL_BIND when named
    bool network = false;
};

/// This request's ranks among all that split the same GPUs, or the same cores, on a host.
struct Share {
    int first = 0;
    int total = 0;
    bool operator==(const Share&) const = default;
};

struct GpuFault {
    int gpu = 0;  ///< Gpu::index
    std::string reason;
    /// It no longer answers. CUDA may then count the others differently, so plans name GPUs by UUID.
    bool lost = false;
};

using Variables = std::vector<std::pair<std::string, std::string>>;

/// What a rank is bound to: its share of the cores; one core, unless it asks for more; or all of the NUMA
/// node or socket that its share is in.
enum class Width { share, core, numa, socket };

struct Request {
    std::optional<int> ranks;                    ///< default: one per set of usable GPUs, else 1
    std::optional<std::string> visible_devices;  ///< the inherited CUDA_VISIBLE_DEVICES
    std::optional<std::string> device_order;     ///< the inherited CUDA_DEVICE_ORDER
    std::optional<std::string> gpu_list;         ///< the text of -g
    int gpus_per_rank = 1;
    std::optional<int> cpus_per_rank;  ///< whole cores
    Visibility visibility = Visibility::own;
    BindTo bind;
    std::vector<GpuFault> excluded;
    std::optional<Share> gpu_share, core_share;  ///< default: nobody else

    /// For sharers of cores whose GPUs differ: near_cpus() of them all, in the core share's order.
    /// Without it, they split the cores evenly with no regard to GPUs.
    std::vector<IdSet> core_share_near;

    /// For sharers of GPUs that are confined, as Slurm's tasks are: the CPUs of each, in the GPU share's
    /// order. Unless `gpu_list` fixes the order, as many as possible then get GPUs near those.
    std::vector<IdSet> gpu_share_cpus;
    /// Each rank gets at least this many hardware threads if there are enough, even if some are far from its
    /// GPUs. `cpus_per_rank` overrides it.
    int least_cpus = 0;

    /// Where ranks differ, these replace `gpus_per_rank` and `cpus_per_rank`: a number for each rank of the
    /// GPU share, and of the core share. 0 is no GPU, and an even share of the cores that the others leave.
    std::vector<int> gpus_of_ranks, cores_of_ranks;
    bool expects_sharing = false;  ///< more ranks than GPUs are worth no warning

    Width width = Width::share;
    bool packed = false;  ///< ranks without GPUs fill one socket first
    /// In place of a deal of cores: the CPUs of each of the host's ranks, of which this request's begin at
    /// `first_cpu_list`.
    std::vector<IdSet> cpu_lists;
    int first_cpu_list = 0;

    /// Those of ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL that were inherited.
    Variables amd_lists;

    /// A request that holds only the variables that choose GPUs.
    static Request inheriting(const std::function<std::optional<std::string>(const char*)>& variable);
};

struct PlannedGpu {
    std::optional<int> index;  ///< Gpu::index; with no driver, the number that was given
    std::string pci, uuid;     ///< empty if unknown; a MIG instance has its own UUID
    std::string name;          ///< its entry in visibility_variable()
};

enum class MemoryPolicy { inherit, preferred, bind };

struct RankPlan {
    std::vector<PlannedGpu> gpus;
    IdSet cpus;              ///< where it may run; every allowed CPU if `bind_cpus` is off
    int cores = 0;           ///< its share, in whole cores; 0 only if the topology has no cores
    bool own_cores = false;  ///< no other rank was dealt the same cores
    bool remote = false;     ///< it runs on cores that are not near its GPUs
    IdSet numa;
    std::vector<std::string> nics;  ///< the nearest active ports, pinned or not
    int ring_position = 0;          ///< among this plan's ranks

    bool bind_cpus = false;
    MemoryPolicy memory = MemoryPolicy::inherit;

    /// These beat the user's: those of show_gpus(), and RANKRUN_DEVICE.
    Variables identity;
    /// The user's beat these: OMP_NUM_THREADS, NCCL_TESTS_DEVICE, UCX_NET_DEVICES.
    Variables defaults;
};

struct Plan {
    std::vector<RankPlan> ranks;
    /// Without a prefix or a newline. Of several sharers, only the first is given those that all would be.
    std::vector<std::string> warnings;
    /// The GPUs of every rank in the GPU share, as places in the usable list; replace_rank() reads it.
    std::vector<std::vector<int>> gpu_deal;
    /// Like a warning, but nothing is wrong: cores that stay idle. Empty if there is none.
    std::string note;
};

/// A rank whose GPU is excluded takes the best healthy spare. If there is none, this throws, unless the
/// request would share GPUs even with all of them healthy. The other ranks keep the GPUs that they would have
/// had.
Plan plan(const Machine& machine, const Request& request);

/// `current` with its rank number `rank` placed again, by the same preference. `request` is the one that
/// made `current`, with `excluded` brought up to date. The result holds no warnings.
Plan replace_rank(const Machine& machine, const Request& request, Plan current, int rank);

/// How many healthy GPUs the request may use, counting repeats in -g and each MIG instance.
/// Divide by `gpus_per_rank` for ranks.
int usable_gpu_count(const Machine& machine, const Request& request);

/// How many different GPUs and MIG instances the request may use, healthy or not.
int distinct_gpu_count(const Machine& machine, const Request& request);

/// The index of each GPU that the request may ever use, healthy or not: those to watch.
std::vector<int> candidate_gpus(const Machine& machine, const Request& request);

/// For each of the request's ranks, the CPUs near its GPUs; empty where that is unknown.
std::vector<IdSet> near_cpus(const Machine& machine, const Request& request);

/// CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES.
const char* visibility_variable(Vendor vendor);

/// The variables that show a process these GPUs, as PlannedGpu names them, and no others.
Variables show_gpus(Vendor vendor, const Request& request, const std::vector<std::string>& names);

/// Checks the syntax of a -g list.
void check_gpu_list(std::string_view list);

/// Equal for two launchers on a host if they have the same GPUs, or the same cores, to deal out.
std::string gpu_set_id(const Machine& machine, const Request& request);
std::string core_set_id(const Machine& machine);

}  // namespace rankrun::placement
