#include "plan/core_split.hpp"

#include <map>

namespace rankrun::placement {

std::vector<Cores> split_evenly(const Cores& cores, long parts) {
    const auto start_of = [&](long part) {
        return cores.begin() + (part * std::ssize(cores) + parts - 1) / parts;
    };
    std::vector<Cores> split;
    for (long part = 0; part < parts; ++part) split.emplace_back(start_of(part), start_of(part + 1));
    return split;
}

std::vector<Cores> split_alike(const Cores& cores, long parts, const std::function<int(int)>& sort_of) {
    std::map<int, Cores> sorts;
    for (int core : cores) sorts[sort_of(core)].push_back(core);
    if (sorts.size() <= 1) return split_evenly(cores, parts);
    std::vector<Cores> split(parts);
    long turn = 0;
    for (const auto& [sort, members] : sorts) {
        std::vector<long> counts(parts);
        for (size_t i = 0; i < members.size(); ++i) ++counts[turn++ % parts];
        auto next = members.begin();
        for (long part = 0; part < parts; next += counts[part++]) {
            split[part].insert(split[part].end(), next, next + counts[part]);
        }
    }
    return split;
}

}  // namespace rankrun::placement
