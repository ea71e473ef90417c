// Where a job's ranks are, and the networks between their hosts.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// A launcher's ranks, and its share of its host.
struct NodeAssignment {
    int launcher = 0;
    std::string host, slurm_node;
    int node_rank = 0;  ///< its host's number
    int first_rank = 0, ranks = 0;
    int first_local = 0, local_ranks = 0;
    int gpu_first = 0, gpu_total = 0;    ///< among the host's ranks that split the same GPUs
    int core_first = 0, core_total = 0;  ///< and the same cores
    int gpu_group = 0, core_group = 0;   ///< equal for the seats that split them
    std::vector<std::string> core_near;  ///< the CPUs near each that splits the cores, if their GPUs differ
    std::vector<std::string> gpu_cpus;   ///< the CPUs allowed to each that splits the GPUs, if those differ
    std::vector<int> numbers;            ///< of its ranks, ascending; empty if they are one block

    int rank_at(int index) const {
        return numbers.empty() ? first_rank + index : numbers.at(static_cast<std::size_t>(index));
    }
    /// For a rank that it holds.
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
    int slots = 0;  ///< mpirun's count of them, which MPI calls the universe

    int universe() const { return std::max(slots, ranks); }
    void fields(auto& io) { io(ranks, hosts, nodes, scattered, slots); }
};

/// The seat that holds a rank, or null.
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

/// A launcher's seat, which is empty if the layout has none for it.
inline NodeAssignment node_of_launcher(const Layout& layout, int launcher) {
    const auto found = std::ranges::find_if(
        layout.nodes, [launcher](const NodeAssignment& node) { return node.launcher == launcher; });
    return found != layout.nodes.end() ? *found : NodeAssignment{.launcher = launcher};
}

struct Interface {
    std::string name, address, network;
    bool running = false;       ///< it has a carrier
    bool inner_bridge = false;  ///< a bridge that no wire leads out of
    bool operator==(const Interface&) const = default;
    void fields(auto& io) { io(name, address, network, running, inner_bridge); }
};

struct PeerNetworks {
    std::vector<std::vector<Interface>> samples;  ///< of two hosts, so that every host has another's
    std::vector<std::string> shared_addresses;    ///< those that several hosts have
    void fields(auto& io) { io(samples, shared_addresses); }
};

}  // namespace rankrun::launcher
