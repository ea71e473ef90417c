#include "ranks/machine_parts.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <map>

#include "link/addresses.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

Parts parts_at(const placement::Machine& machine, Level level) {
    Parts parts;
    std::map<int, std::size_t> places;
    for (const placement::Core& core : machine.cores) {
        if (level == Level::hwthread) {
            for (const int cpu : core.cpus.ids()) parts.push_back({cpu});
            continue;
        }
        const std::array keys{
            0, core.package, core.numa, core.l3, core.l2, core.l1, static_cast<int>(parts.size())};
        const int key = keys.at(static_cast<std::size_t>(level));
        if (key < 0 && is_cache(level)) return {};
        const auto [place, is_new] = places.try_emplace(key, parts.size());
        if (is_new) parts.emplace_back();
        parts[place->second] |= core.cpus;
    }
    return parts;
}

Parts touching(const Parts& parts, const placement::IdSet& cpus) {
    Parts found;
    std::ranges::copy_if(parts, std::back_inserter(found),
                         [&cpus](const placement::IdSet& each) { return each.intersects(cpus); });
    return found;
}

Parts numbered(const Parts& parts, const std::string& list, const char* kind) {
    if (list == "*") return parts;
    Parts chosen;
    for (const std::string& range : os::split(list, ',')) {
        for (const int index : placement::IdSet::parse(range).ids()) {
            if (index >= std::ssize(parts))
                throw Error(fmt::format("{} has no {} with the logical number {}; this job has {} there",
                                        host_name(), kind, index, parts.size()));
            chosen.push_back(parts[static_cast<std::size_t>(index)]);
        }
    }
    return chosen;
}

placement::IdSet all_of(const Parts& parts) {
    placement::IdSet cpus;
    for (const placement::IdSet& each : parts) cpus |= each;
    return cpus;
}

}  // namespace rankrun::launcher
