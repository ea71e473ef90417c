// Describes a machine as a plain value, which holds every hardware fact that a plan depends on. CPU and NUMA
// node numbers are the kernel's. "Allowed" means within the caller's cpuset and inherited binding.
#pragma once

#include <rankrun/placement/id_set.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace rankrun::placement {

struct Core {
    IdSet cpus;     ///< the core's allowed hardware threads
    int numa = -1;  ///< its NUMA node, or -1 if unknown; allowed only if it is in Machine::numa
    int package = -1;
    int kind = 0;  ///< its speed class, where cores differ in speed; 0 is the fastest
    /// The numbers of its L1, L2 and L3 caches; -1 if it has none, or if Discovery::caches was off.
    int l1 = -1, l2 = -1, l3 = -1;
};

/// A device's position in the machine's topology. An empty member means unknown.
struct Locality {
    IdSet cpus;  ///< the CPUs near the device, whether allowed or not
    IdSet numa;
    int package = -1;
    std::vector<std::string> bridges;  ///< the PCI host bridge, then each bridge down to the device
};

/// The closest level of the topology that two devices share, from nearest to farthest.
enum class Distance { pci_switch, host_bridge, numa, package, system };
Distance distance(const Locality& from, const Locality& to);

/// A GPU's place in the NVLink fabric of a machine with NVSwitches.
struct Fabric {
    /// CUDA cannot start on a GPU that is `waiting`. One that has `failed` to join runs without NVLink.
    enum class State { none, waiting, failed, joined };
    State state = State::none;
    /// GPUs of different nodes have NVLink to each other if this is the same. Empty if the fabric ends at the
    /// node.
    std::string clique;
};

struct Gpu {
    int index = 0;                 ///< its index in nvidia-smi or ROCm, and in Machine::gpus
    std::string pci, uuid, model;  ///< empty if unknown
    Locality near;
    bool mig_enabled = false;
    std::vector<std::string> mig;  ///< the UUIDs of its MIG instances
    std::string fault;             ///< if not empty, why it did not answer at discovery; plans never use it
    Fabric fabric;                 ///< unknown unless Discovery::fabric was set
    /// True if discovery left the GPU alone, since the request may not use it. Only its index is known then.
    bool unopened = false;
};

/// One port of a fabric adapter.
struct Nic {
    /// An RDMA port is named as in UCX, such as "mlx5_0:1". A Slingshot NIC has no colon: it is named as in
    /// libfabric, such as "cxi0", or by its network interface if a topology file has no other name.
    std::string name;
    std::string pci;
    Locality near;
    bool active = true;
    bool ethernet = false;
    /// The port's rate in Gbit/s, or 0 if unknown. For a topology file, the rate of its PCI link.
    double gbit = 0;
};

struct GpuLink {
    int nvlink = 0;  ///< GB/s in each direction, direct or through switches; includes AMD's xGMI
    std::optional<bool> peer_access;
};

enum class Vendor { nvidia, amd };

struct Machine {
    std::vector<Core> cores;  ///< the allowed cores, with neighbouring cores next to each other
    IdSet numa;               ///< the allowed NUMA nodes of host memory
    /// True if the caller runs under a memory policy, such as one from numactl. The default binding then
    /// keeps that policy.
    bool memory_policy_inherited = false;

    /// False if there is no driver to query. The entries of GPU lists are then assigned to ranks unchecked.
    bool gpus_known = false;
    std::string driver_problem;  ///< the error, if a driver is installed but does not work
    std::vector<Gpu> gpus;
    std::vector<std::vector<GpuLink>> links;  ///< links[a][b], by GPU index; empty if unknown
    std::vector<Nic> nics;
    Vendor vendor = Vendor::nvidia;  ///< the vendor of all of `gpus`
    /// The distances between pairs of NUMA nodes, as the firmware reports them. Empty if unknown.
    std::map<std::pair<int, int>, int> numa_distances;

    IdSet cpus() const;
};

/// Reads a machine from an hwloc XML file. GPUs are numbered in PCI order. Throws PlacementError.
Machine load_machine(const std::string& xml_file);

/// Rates the connection between two GPUs; higher is better. NVLink bandwidth counts first, then the PCI path.
int link_score(const Machine& machine, int gpu_a, int gpu_b);

/// Orders `gpus` into the ring with the best weakest link, and among those the best total of link scores.
/// Returns indices into `gpus`. With more than eight GPUs, the result may be only a local optimum.
std::vector<int> best_ring(const Machine& machine, const std::vector<int>& gpus);

/// Returns the names of the active ports nearest to `from`. Skips Ethernet ports that are much slower than
/// the fastest port.
std::vector<std::string> nearest_nics(const Machine& machine, const Locality& from);

}  // namespace rankrun::placement
