// mpirun's rules for mapping ranks to hosts, and to the parts of a host. cli/mpirun/ fills them in,
// hub/mapping.hpp applies them to the hosts, and ranks/asked_binding.hpp to the CPUs of one host.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// The parts of a node, largest first.
enum class Level : std::uint8_t { node, package, numa, l3cache, l2cache, l1cache, core, hwthread };

constexpr bool is_cache(Level level) {
    return level >= Level::l3cache && level <= Level::l1cache;
}

/// The launcher whose rules apply.
enum class Original : std::uint8_t { open_mpi_4, open_mpi_5, hydra };

struct Mapping {
    enum class Scheme : std::uint8_t {
        by_slot,  ///< fill each host's slots in turn
        by_node,  ///< give one rank to each host in turn
        by_span,  ///< treat the parts of all hosts as those of one
        by_list,  ///< fill the slots of each list entry in turn, and wrap around at the end
    };
    /// How the ranks are numbered once they are mapped.
    enum class Numbering : std::uint8_t {
        by_slot,  ///< host by host, in the order of mapping
        by_node,  ///< one rank of each host in turn
        fill,     ///< host by host, and there part by part
        by_part,  ///< host by host, and there one rank of each part in turn
        span,     ///< one rank of each part of each host in turn
    };

    Original original = Original::open_mpi_5;
    Scheme scheme = Scheme::by_slot;
    Numbering numbering = Numbering::by_slot;
    Level numbered_over = Level::node;  ///< the kind of part that `numbering` is about
    bool oversubscribes = false, refuses_oversubscription = false;
    bool overloads = false;  ///< the line allows more ranks than CPUs
    int each_entry = 0;      ///< Hydra's -ppn, which replaces the slot count of every list entry
    /// The universe size for MPICH, if that is not the number of slots. -1 means no limit.
    std::optional<int> universe;

    Level across = Level::node;  ///< the kind of part that a node's ranks are spread over
    int across_count = 1;        ///< from Hydra's -map-by PART:N, how many parts count as one
    int per_part = 0;            ///< from ppr:N, the number of ranks on each such part
    std::optional<Level> bind;   ///< what each rank is bound to; if empty, ranks are bound near their GPUs
    int cpus = 0;                ///< from PE=N or Hydra's -bind-to PART:N, how many of them each rank gets
    bool hwthreads = false;      ///< CPUs are counted in hardware threads instead of cores
    bool reports = false;

    /// From --cpu-set: the CPUs that ranks may use, by hwloc's logical numbers.
    std::string cpu_set;
    int cpu_set_size = 0;
    /// Each rank gets the next single CPU: of `cpu_set`, or else by the kernel's numbers.
    bool takes_turns = false;
    std::vector<std::string> rank_slots;  ///< the slot= of each rank in a rank file
    std::vector<std::string> local_cpus;  ///< from Hydra's -bind-to user:, the CPUs of each local rank

    bool uses_caches() const {
        return is_cache(across) || is_cache(numbered_over) || (bind && is_cache(*bind));
    }
    /// Returns the kind of part that counts as one CPU.
    Level unit() const { return hwthreads || bind == Level::hwthread ? Level::hwthread : Level::core; }

    void fields(auto& io) {
        io(original, scheme, numbering, numbered_over, oversubscribes, refuses_oversubscription, overloads,
           each_entry, universe, across, across_count, per_part, bind, cpus, hwthreads, reports, cpu_set,
           cpu_set_size, takes_turns, rank_slots, local_cpus);
    }
};

}  // namespace rankrun::launcher
