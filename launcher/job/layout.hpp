// The layout of a job: which launcher runs which ranks, and which networks connect their hosts.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// The ranks that one launcher runs, and its share of its host. Several launchers may run on one host, and
/// split its GPUs and cores.
struct NodeAssignment {
    int launcher = 0;
    std::string host, slurm_node;
    int node_rank = 0;  ///< the number of the launcher's host
    int first_rank = 0, ranks = 0;
    int first_local = 0, local_ranks = 0;
    /// Of the host's ranks that split the same GPUs: the index of this launcher's first, and their count.
    int gpu_first = 0, gpu_total = 0;
    int core_first = 0, core_total = 0;  ///< the same, for the ranks that split the same cores
    /// Launchers that split the same GPUs, or cores, have the same group number.
    int gpu_group = 0, core_group = 0;
    /// For each rank that splits the cores, the CPUs near its GPU. Empty unless the launchers' GPUs differ.
    std::vector<std::string> core_near;
    /// For each rank that splits the GPUs, the CPUs that it may use. Empty unless the launchers' CPUs differ.
    std::vector<std::string> gpu_cpus;
    std::vector<int> numbers;  ///< the rank numbers, ascending; empty if they are one consecutive block

    int rank_at(int index) const {
        return numbers.empty() ? first_rank + index : numbers.at(static_cast<std::size_t>(index));
    }
    /// Returns the index of `rank` among this launcher's ranks. It must be one of them.
    int index_of(int rank) const {
        if (numbers.empty()) return rank - first_rank;
        return static_cast<int>(std::lower_bound(numbers.begin(), numbers.end(), rank) - numbers.begin());
    }
    bool holds(int rank) const {
        if (numbers.empty()) return rank >= first_rank && rank - first_rank < ranks;
        return std::binary_search(numbers.begin(), numbers.end(), rank);
    }
    std::vector<int> all_ranks() const {
        std::vector<int> all;
        for (int index = 0; index < ranks; ++index) all.push_back(rank_at(index));
        return all;
    }
    void fields(auto& io) {
        io(launcher, host, slurm_node, node_rank, first_rank, ranks, first_local, local_ranks, gpu_first,
           gpu_total, core_first, core_total, gpu_group, core_group, core_near, gpu_cpus, numbers);
    }
};

struct Layout {
    int ranks = 0, hosts = 0;
    std::vector<NodeAssignment> nodes;  ///< in rank order, unless `scattered`
    bool scattered = false;
    int slots = 0;  ///< the number of slots as mpirun counts them, which MPI calls the universe size

    std::optional<int> pmi_slots;  ///< if set, MPICH is told this instead

    int universe() const { return slots > 0 ? slots : ranks; }
    int pmi_universe() const { return pmi_slots.value_or(universe()); }
    void fields(auto& io) { io(ranks, hosts, nodes, scattered, slots, pmi_slots); }
};

/// Returns the node assignment that holds `rank`, or null if there is none.
inline const NodeAssignment* node_of_rank(const Layout& layout, int rank) {
    const auto found =
        layout.scattered ? std::ranges::find_if(
                               layout.nodes, [rank](const NodeAssignment& node) { return node.holds(rank); })
                         : std::partition_point(layout.nodes.begin(), layout.nodes.end(),
                                                [rank](const NodeAssignment& node) {
                                                    return node.first_rank + node.ranks <= rank;
                                                });
    return found != layout.nodes.end() && found->holds(rank) ? &*found : nullptr;
}

/// Returns a launcher's node assignment, or one without ranks if the layout has none for that launcher.
inline NodeAssignment node_of_launcher(const Layout& layout, int launcher) {
    const auto found = std::ranges::find_if(
        layout.nodes, [launcher](const NodeAssignment& node) { return node.launcher == launcher; });
    return found != layout.nodes.end() ? *found : NodeAssignment{.launcher = launcher};
}

struct Interface {
    std::string name, address, network;
    bool running = false;  ///< the interface has a carrier
    /// The interface is a bridge without a hardware port, so it leads to no other host.
    bool inner_bridge = false;
    bool operator==(const Interface&) const = default;
    void fields(auto& io) { io(name, address, network, running, inner_bridge); }
};

struct PeerNetworks {
    /// The interfaces of two hosts, so that every host can compare its own with those of another host.
    std::vector<std::vector<Interface>> samples;
    std::vector<std::string> shared_addresses;  ///< the addresses that occur on more than one host
    void fields(auto& io) { io(samples, shared_addresses); }
};

}  // namespace rankrun::launcher
