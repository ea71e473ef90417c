#include "hub/spawn_layout.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <utility>

#include "hub/layout.hpp"
#include "job/options.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

std::vector<LauncherLoad*> allowed_for(const App& app, std::vector<LauncherLoad>& loads, int parent) {
    std::vector<LauncherLoad*> allowed;
    for (LauncherLoad& load : loads) {
        if (app.hosts.empty()) allowed.push_back(&load);
    }
    for (const Host& host : app.hosts) {
        const std::string& name = host.name;
        const std::size_t before = allowed.size();
        for (LauncherLoad& load : loads) {
            if (name == "localhost" ? load.offer.launcher == parent : load.offer.is_called(name))
                allowed.push_back(&load);
        }
        if (allowed.size() == before) throw Error(fmt::format("no launcher of this job is on '{}'", name));
    }
    return allowed;
}

// Orders launchers by their load relative to their size. Launchers with GPUs come first, because ranks go
// where the GPUs are.
bool has_more_room(const LauncherLoad* a, const LauncherLoad* b) {
    const auto size = [](const Offer& offer) -> long long {
        return offer.gpu_slots > 0 ? offer.gpu_slots : std::max(offer.tasks, 1);
    };
    return std::pair(a->offer.gpu_slots == 0, a->ranks * size(b->offer)) <
           std::pair(b->offer.gpu_slots == 0, b->ranks * size(a->offer));
}

}  // namespace

Layout lay_out_spawned(const std::vector<App>& apps, std::vector<LauncherLoad> loads, int parent) {
    long long total = 0;
    for (const LauncherLoad& load : loads) total += load.ranks;
    for (const App& app : apps) {
        if (app.size < 1 || app.command.empty())
            throw Error("each program needs a name and at least one rank");
        total += app.size;
    }
    if (apps.empty()) throw Error("no program was named");
    if (total > kMaxRanks) throw Error(fmt::format("at most {} ranks can run at once", kMaxRanks));

    // A launcher's ranks form one contiguous block, so it can take more ranks only while its node assignment
    // is the last one.
    std::vector<Offer> nodes;
    const auto is_closed = [&nodes](const LauncherLoad* load) {
        return !nodes.empty() && std::any_of(nodes.begin(), nodes.end() - 1, [load](const Offer& node) {
            return node.launcher == load->offer.launcher;
        });
    };
    for (auto app = apps.begin(); app != apps.end();) {
        std::vector<LauncherLoad*> allowed = allowed_for(*app, loads, parent);
        std::erase_if(allowed, is_closed);
        if (allowed.empty()) throw Error("programs that share a host must be next to each other in the list");
        std::map<LauncherLoad*, int> counts;
        for (const auto first = app; app != apps.end() && app->hosts == first->hosts; ++app) {
            for (int rank = 0; rank < app->size; ++rank) {
                LauncherLoad* const best = *std::min_element(allowed.begin(), allowed.end(), has_more_room);
                ++best->ranks;
                ++counts[best];
            }
        }
        for (auto& [load, count] : counts) {
            if (!nodes.empty() && nodes.back().launcher == load->offer.launcher)
                nodes.back().wanted += std::exchange(count, 0);
        }
        for (const auto& [load, count] : counts) {
            if (count > 0) nodes.emplace_back(load->offer).wanted = count;
        }
    }
    return lay_out(nodes, std::nullopt);
}

}  // namespace rankrun::launcher
