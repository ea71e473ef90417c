// What other launchers' command lines ask for that rankrun's own has no words for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/time.hpp"

namespace rankrun::launcher {

enum class Dialect : std::uint8_t { rankrun, mpirun, torchrun };

/// The parts of a node, largest first.
enum class Level : std::uint8_t { node, package, numa, core, hwthread };

/// mpirun's rules for which rank goes where.
struct Mapping {
    enum class Deal : std::uint8_t {
        by_slot,  ///< fill each host's slots in turn
        by_node,  ///< one to each host in turn
        by_list,  ///< Hydra's: each entry of the list takes its slots, and the list wraps round
    };
    Deal deal = Deal::by_slot;
    std::optional<bool> numbers_by_node;  ///< --rank-by, where it differs from the deal
    bool refuses_oversubscription = false;
    int each_entry = 0;  ///< Hydra's -ppn, in place of the entries' own slots

    Level across = Level::node;  ///< what a node's ranks are spread over
    int per_part = 0;            ///< ppr: so many on each of those
    bool fills = false;          ///< they are numbered part by part, and not by turns
    std::optional<Level> bind;   ///< none: near their GPUs
    int cpus = 0;                ///< PE: so many for each
    bool hwthreads = false;      ///< a CPU is a hardware thread, and not a core
    bool reports = false;

    void fields(auto& io) {
        io(deal, numbers_by_node, refuses_oversubscription, each_entry, across, per_part, fills, bind, cpus,
           hwthreads, reports);
    }
};

/// Which of a rank's streams torchrun puts in files: 1 for stdout, 2 for stderr, 3 for both.
struct StreamChoice {
    int all = 0;
    std::vector<int> by_local_rank;

    bool any() const { return all != 0 || !by_local_rank.empty(); }
    bool has(int local_rank, int stream) const {
        const auto index = static_cast<std::size_t>(local_rank);
        return ((index < by_local_rank.size() ? by_local_rank[index] : all) & stream) != 0;
    }
    void fields(auto& io) { io(all, by_local_rank); }
};

struct TorchRules {
    /// Where the launchers meet, if there may be several.
    std::string endpoint;
    std::optional<bool> serves;  ///< none: if the endpoint names this host

    std::string role = "default";
    std::string run_id, master_host;       ///< empty: rankrun's own
    int master_port = 0;                   ///< 0: a free one
    std::optional<int> ranks_without_gpu;  ///< for a rank a GPU; none makes that an error

    std::string log_dir;
    StreamChoice redirects, tee;
    std::vector<int> shown;  ///< the local ranks whose output reaches the console; empty for all

    void fields(auto& io) {
        io(endpoint, serves, run_id, role, master_host, master_port, ranks_without_gpu);
        io(log_dir, redirects, tee, shown);
    }
};

}  // namespace rankrun::launcher
