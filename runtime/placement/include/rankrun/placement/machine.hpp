// A machine as a plain value: all that a plan may depend on. CPU and NUMA numbers are the kernel's.
#pragma once

#include <rankrun/placement/id_set.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace rankrun::placement {

struct Core {
    IdSet cpus;     ///< its allowed hardware threads
    int numa = -1;  ///< the host memory next to it, if known; allowed only if in Machine::numa
    int package = -1;
    int kind = 0;  ///< where cores differ in speed, 0 is the fastest
};

/// Where a device sits. An empty member is unknown.
struct Locality {
    IdSet cpus;  ///< near CPUs, allowed or not
    IdSet numa;
    int package = -1;
    std::vector<std::string> bridges;  ///< the PCI host bridge, then each bridge down to the device
};

/// What two devices share, nearest first.
enum class Distance { pci_switch, host_bridge, numa, package, system };
Distance distance(const Locality& from, const Locality& to);

struct Gpu {
    int index = 0;                 ///< nvidia-smi's or ROCm's, and its place in Machine::gpus
    std::string pci, uuid, model;  ///< empty if unknown
    Locality near;
    bool mig_enabled = false;
    std::vector<std::string> mig;  ///< the UUIDs of its MIG instances
    std::string fault;             ///< why it did not answer at discovery; a plan never uses such a GPU
};

/// One port of a fabric adapter.
struct Nic {
    std::string name;  ///< as UCX takes it: "mlx5_0:1"
    std::string pci;
    Locality near;
    bool active = true;
    bool ethernet = false;
    double gbit = 0;  ///< the port's rate, or in a topology file its PCI link's; 0 if unknown
};

struct GpuLink {
    int nvlink = 0;  ///< GB/s each way, direct or through switches; AMD's xGMI counts too
    std::optional<bool> peer_access;
};

enum class Vendor { nvidia, amd };

struct Machine {
    std::vector<Core> cores;  ///< the allowed ones, neighbours together
    IdSet numa;               ///< the allowed host memory nodes
    /// The caller runs under a memory policy, as from numactl, which a default binding then keeps.
    bool memory_policy_inherited = false;

    /// False with no driver to ask: GPU lists are then dealt out as they are.
    bool gpus_known = false;
    std::string driver_problem;  ///< set where a driver is installed but does not work
    std::vector<Gpu> gpus;
    std::vector<std::vector<GpuLink>> links;  ///< by GPU index; empty if unknown
    std::vector<Nic> nics;
    Vendor vendor = Vendor::nvidia;                     ///< of all of `gpus`
    std::map<std::pair<int, int>, int> numa_distances;  ///< the firmware's; empty if unknown

    IdSet cpus() const;
};

/// The machine in an hwloc XML file. GPU indices follow PCI order. Throws PlacementError.
Machine load_machine(const std::string& xml_file);

/// How well two GPUs are connected; more is better. NVLink counts first, then the PCI path.
int link_score(const Machine& machine, int gpu_a, int gpu_b);

/// The order of `gpus` (as places in it) whose ring has the best weakest link, then the best total.
std::vector<int> best_ring(const Machine& machine, const std::vector<int>& gpus);

/// The names of the nearest active ports. Ethernet ports much slower than the best port do not count.
std::vector<std::string> nearest_nics(const Machine& machine, const Locality& from);

}  // namespace rankrun::placement
