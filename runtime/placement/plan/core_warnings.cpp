// Builds the warning about too few cores, and the note about idle cores.

#include "plan/core_assignment.hpp"

#include <algorithm>
#include <numeric>

namespace rankrun::placement {

std::string on_too_few_cores(const Machine& machine, const Request& request, int ranks) {
    const std::vector<int>& each = request.cores_of_ranks;
    const int per_rank = request.cpus_per_rank.value_or(request.width == Width::core ? 1 : 0);
    const size_t asked = each.empty() ? static_cast<size_t>(ranks) * per_rank
                                      : std::accumulate(each.begin(), each.end(), size_t{0});
    if (machine.cores.empty() || asked <= machine.cores.size()) return "";
    return (request.cpus_per_rank || !each.empty() ? "--cpus-per-rank" : "--bind-to core") +
           (" asks for " + std::to_string(asked)) + " cores in all, and " +
           std::to_string(machine.cores.size()) +
           " can be used, so ranks share them; ask for fewer, or allocate more";
}

std::string on_idle_cores(const Machine& machine, const Request& request, const CoreSharers& sharers) {
    const long cores = std::ssize(machine.cores), ranks = std::ssize(sharers.near);
    const bool by_default = request.bind.cpu && request.width == Width::share && !request.cpus_per_rank &&
                            request.cores_of_ranks.empty() && request.cpu_lists.empty();
    if (!by_default || machine.gpus.empty() || sharers.gpus.size() < std::ssize(machine.gpus) ||
        ranks >= cores)
        return "";
    IdSet used;
    long fewest = cores;
    for (const CoreLot& lot : assign_cores(machine, sharers, request, 0, static_cast<int>(ranks))) {
        used |= lot.cpus;
        fewest = std::min<long>(fewest, lot.cores);
    }
    const long idle = std::count_if(machine.cores.begin(), machine.cores.end(),
                                    [&](const Core& core) { return !core.cpus.intersects(used); });
    if (idle * 4 < cores || cores / ranks <= fewest) return "";
    return std::to_string(idle) + " of " + std::to_string(cores) +
           " cores are near no GPU and stay idle; to use them, give --cpus-per-rank " +
           std::to_string(cores / ranks);
}

}  // namespace rankrun::placement
