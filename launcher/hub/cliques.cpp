#include "hub/cliques.hpp"

#include <fmt/core.h>
#include <map>
#include <set>

namespace rankrun::launcher {

void group_by_clique(std::vector<Offer>& offers, const HubOptions& options) {
    const auto is_free = [](const Offer& offer) { return !offer.clique.empty() && offer.has_free_place; };
    if (options.layout.by_slots || !distinct_hosts(options.apps, options.layout.hosts).empty() ||
        !std::ranges::all_of(offers, is_free))
        return;
    std::map<std::string, std::size_t> places;
    for (const Offer& offer : offers) places.try_emplace(offer.clique, places.size());
    std::ranges::stable_sort(offers, {}, [&places](const Offer& offer) { return places.at(offer.clique); });
}

std::string imex_notice(const std::vector<Offer>& offers) {
    std::map<std::string, std::set<std::string>> hosts;
    for (const Offer& offer : offers) {
        if (!offer.clique.empty()) hosts[offer.clique].insert(offer.host_id);
    }
    for (const Offer& offer : offers) {
        if (!offer.lacks_imex_channel || hosts[offer.clique].size() < 2) continue;
        return fmt::format(
            "{} has NVLink to other nodes of the job, but no IMEX channel in /dev/nvidia-caps-imex-channels, "
            "without which NCCL cannot use it; ask the site for one, or set NCCL_MNNVL_ENABLE=0",
            offer.host);
    }
    return "";
}

}  // namespace rankrun::launcher
