// What holds for every plan, on machines and requests made from seeds.

#include "machines.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>
#include <set>

namespace {

constexpr unsigned seeds = 500;

struct Example {
    Machine machine;
    Request request;
    std::set<int> allowed_gpus;  ///< inherited, and healthy

    explicit Example(unsigned seed) : random_(seed) {
        Shape shape{{}, pick(1, 4), pick(0, 40) ? pick(1, 12) : 160, 1 << pick(0, 2), pick(1, 8)};
        for (int gpus = pick(0, 8); gpus > 0; --gpus) shape.gpu_sockets.push_back(pick(0, shape.sockets - 1));
        machine = make_machine(shape);
        const int gpus = static_cast<int>(machine.gpus.size());
        for (int links = gpus > 1 ? pick(0, 6) : 0; links > 0; --links) {
            const int a = pick(0, gpus - 1);
            add_nvlink(machine, a, (a + pick(1, gpus - 1)) % gpus, 25 * pick(1, 4));
        }
        const int fast = seed % 5 == 0 ? static_cast<int>(seed / 5 % 7) : shape.cores;
        for (size_t core = 0; core < machine.cores.size(); ++core)
            machine.cores[core].kind = static_cast<int>(core) % shape.cores >= fast;
        if (pick(0, 2) == 0) choose_cpuset();
        choose_gpus(gpus);
        request.ranks = pick(1, pick(0, 3) ? 8 : 40);
        request.gpus_per_rank = allowed_gpus.size() > 2 && pick(0, 3) == 0 ? pick(2, 3) : 1;
        if (pick(0, 3) == 0) request.cpus_per_rank = pick(1, std::min<int>(4, machine.cores.size()));
        if (pick(0, 3) == 0) request.visibility = Visibility::all;
    }

    // Not a standard distribution, whose results differ between libraries.
    int pick(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

    bool enough_cores() const {
        return *request.ranks * request.cpus_per_rank.value_or(1) <= static_cast<int>(machine.cores.size());
    }

    /// Whether the ranks would have GPUs of their own, but for the unhealthy ones.
    bool lacks_healthy_gpus() const {
        const size_t needed = static_cast<size_t>(*request.ranks) * request.gpus_per_rank;
        return needed > allowed_gpus.size() && needed <= allowed_gpus.size() + request.excluded.size();
    }

    IdSet near(const RankPlan& rank) const {
        IdSet cpus;
        for (const PlannedGpu& gpu : rank.gpus) cpus |= machine.gpus[*gpu.index].near.cpus;
        return cpus;
    }

private:
    void choose_cpuset() {
        const std::vector<int> all = machine.cpus().ids();
        IdSet cpuset{all[pick(0, all.size() - 1)]};
        const int rarity = pick(1, 6);
        for (int cpu : all) {
            if (pick(0, rarity) == 0) cpuset.insert(cpu);
        }
        confine(machine, cpuset);
    }

    void choose_gpus(int count) {
        std::vector<int> gpus(count);
        std::iota(gpus.begin(), gpus.end(), 0);
        if (pick(0, 1)) {
            for (int i = 1; i < count; ++i) std::swap(gpus[i], gpus[pick(0, i)]);
            gpus.resize(pick(0, count));
            std::string list;
            for (int gpu : gpus)
                list += (list.empty() ? "" : ",") + (pick(0, 5) ? std::to_string(gpu) : uuid_of(gpu));
            request.visible_devices = list;
        }
        allowed_gpus = {gpus.begin(), gpus.end()};
        if (gpus.size() > 1 && pick(0, 3) == 0) {
            request.excluded = {{gpus[pick(0, gpus.size() - 1)], "broken"}};
            allowed_gpus.erase(request.excluded[0].gpu);
        }
    }

    std::mt19937 random_;
};

template <class Property>
void for_every_example(Property property) {
    for (unsigned seed = 0; seed < seeds; ++seed) {
        CAPTURE(seed);
        Example example(seed);
        if (example.lacks_healthy_gpus()) {
            REQUIRE_THROWS_WITH(plan(example.machine, example.request), ContainsSubstring("too few healthy"));
        } else {
            property(example, plan(example.machine, example.request));
        }
    }
}

void require_allowed(const Example& example, const RankPlan& rank) {
    REQUIRE_FALSE(rank.cpus.empty());
    REQUIRE(rank.cores > 0);
    REQUIRE(rank.cpus.within(example.machine.cpus()));
    REQUIRE_FALSE(rank.numa.empty());
    REQUIRE(rank.numa.within(example.machine.numa));
    std::set<int> gpus;
    for (const PlannedGpu& gpu : rank.gpus) gpus.insert(*gpu.index);
    REQUIRE(static_cast<int>(gpus.size()) ==
            (example.allowed_gpus.empty() ? 0 : example.request.gpus_per_rank));
    REQUIRE(
        std::includes(example.allowed_gpus.begin(), example.allowed_gpus.end(), gpus.begin(), gpus.end()));
}

void require_disjoint(const Plan& result) {
    IdSet taken;
    for (const RankPlan& rank : result.ranks) {
        REQUIRE_FALSE(rank.cpus.intersects(taken));
        REQUIRE(rank.own_cores);
        taken |= rank.cpus;
    }
}

void check_real_plan(const Machine& machine, const Plan& result) {
    const size_t cores = machine.cores.size(), ranks = result.ranks.size();
    if (ranks <= cores) require_disjoint(result);
    IdSet used;
    std::map<std::string, int> ranks_near;
    for (const RankPlan& rank : result.ranks) {
        used |= rank.cpus;
        if (!rank.gpus.empty()) ++ranks_near[machine.gpus[*rank.gpus[0].index].near.cpus.text()];
    }
    REQUIRE(used.within(machine.cpus()));
    if (ranks >= cores) REQUIRE(used == machine.cpus());
    for (const RankPlan& rank : result.ranks) {
        if (!rank.remote) continue;
        const IdSet& near = machine.gpus[*rank.gpus[0].index].near.cpus;
        REQUIRE(std::count_if(machine.cores.begin(), machine.cores.end(), [&](const Core& core) {
                    return core.cpus.within(near);
                }) < ranks_near[near.text()]);
    }
}

}  // namespace

TEST_CASE("every rank gets whole cores and its GPUs, inside what is allowed") {
    for_every_example([](const Example& example, const Plan& result) {
        REQUIRE(static_cast<int>(result.ranks.size()) == example.request.ranks);
        IdSet positions;
        for (const RankPlan& rank : result.ranks) {
            require_allowed(example, rank);
            const auto whole_or_none = [&](const Core& core) {
                return core.cpus.within(rank.cpus) || !core.cpus.intersects(rank.cpus);
            };
            REQUIRE(std::all_of(example.machine.cores.begin(), example.machine.cores.end(), whole_or_none));
            REQUIRE(rank.cores == example.request.cpus_per_rank.value_or(rank.cores));
            positions.insert(rank.ring_position);
        }
        REQUIRE(positions == IdSet::parse("0-" + std::to_string(result.ranks.size() - 1)));
    });
}

TEST_CASE("ranks are disjoint while there are enough cores, and own_cores never lies") {
    for_every_example([](const Example& example, const Plan& result) {
        if (example.enough_cores()) require_disjoint(result);
        for (const RankPlan& rank : result.ranks) {
            const auto overlaps = [&](const RankPlan& other) { return other.cpus.intersects(rank.cpus); };
            REQUIRE(rank.own_cores ==
                    (std::count_if(result.ranks.begin(), result.ranks.end(), overlaps) == 1));
        }
    });
}

TEST_CASE("a rank is near its GPUs, unless too few near cores are allowed for all who are near them") {
    for_every_example([](const Example& example, const Plan& result) {
        for (const RankPlan& rank : result.ranks) {
            const IdSet near = example.near(rank);
            REQUIRE(rank.remote == (!near.empty() && !rank.cpus.within(near)));
            if (!rank.remote) continue;
            const std::vector<Core>& all = example.machine.cores;
            const long cores = std::count_if(all.begin(), all.end(),
                                             [&](const Core& core) { return core.cpus.within(near); });
            const long rivals = std::count_if(result.ranks.begin(), result.ranks.end(), [&](auto& other) {
                return example.near(other).intersects(near);
            });
            REQUIRE(cores < rivals * example.request.cpus_per_rank.value_or(1));
        }
    });
}

TEST_CASE("shares of cores and of GPUs are even") {
    for_every_example([](const Example& example, const Plan& result) {
        std::map<std::string, std::set<int>> cores_by_place;
        std::map<int, int> ranks_by_gpu;
        for (const RankPlan& rank : result.ranks) {
            cores_by_place[example.near(rank).text()].insert(rank.cores);
            for (const PlannedGpu& gpu : rank.gpus) ++ranks_by_gpu[*gpu.index];
        }
        for (const auto& [place, counts] : cores_by_place) REQUIRE(*counts.rbegin() - *counts.begin() <= 1);
        if (example.request.gpus_per_rank > 1 || example.allowed_gpus.empty()) return;
        std::set<int> loads;
        for (int gpu : example.allowed_gpus) loads.insert(ranks_by_gpu[gpu]);
        REQUIRE(*loads.rbegin() - *loads.begin() <= 1);
    });
}

TEST_CASE("plans are deterministic, so sharers' slices make up the whole") {
    for_every_example([](Example& example, const Plan& whole) {
        const int total = *example.request.ranks;
        Plan joined;
        while (static_cast<int>(joined.ranks.size()) < total) {
            const int first = static_cast<int>(joined.ranks.size());
            Request request = example.request;
            request.ranks = example.pick(1, total - first);
            request.gpu_share = request.core_share = Share{first, total};
            const Plan slice = plan(example.machine, request);
            joined.ranks.insert(joined.ranks.end(), slice.ranks.begin(), slice.ranks.end());
            joined.warnings.insert(joined.warnings.end(), slice.warnings.begin(), slice.warnings.end());
        }
        REQUIRE(cpu_lists(joined) == cpu_lists(whole));
        REQUIRE(devices(joined) == devices(whole));
        REQUIRE(values_of(joined, "RANKRUN_DEVICE") == values_of(whole, "RANKRUN_DEVICE"));
        REQUIRE(joined.warnings == whole.warnings);
    });
}

TEST_CASE("placing one rank again leaves the others alone, and keeps the invariants") {
    for_every_example([](Example& example, const Plan& before) {
        if (static_cast<int>(example.allowed_gpus.size()) <= example.request.gpus_per_rank) return;
        const int rank = example.pick(0, *example.request.ranks - 1);
        example.request.excluded.push_back({*before.ranks[rank].gpus[0].index, "broken"});
        example.allowed_gpus.erase(example.request.excluded.back().gpu);
        if (example.lacks_healthy_gpus()) {
            REQUIRE_THROWS_WITH(replace_rank(example.machine, example.request, before, rank),
                                ContainsSubstring("too few healthy"));
            return;
        }
        Plan after = replace_rank(example.machine, example.request, before, rank);
        require_allowed(example, after.ranks[rank]);
        if (example.enough_cores()) require_disjoint(after);
        REQUIRE(after.ranks[rank].cores == example.request.cpus_per_rank.value_or(after.ranks[rank].cores));
        after.ranks[rank] = before.ranks[rank];
        REQUIRE(cpu_lists(after) == cpu_lists(before));
        REQUIRE(devices(after) == devices(before));
    });
}

TEST_CASE("the properties hold on each real machine, at every count up to twice its cores") {
    const char* const named = std::getenv("RANKRUN_TOPOLOGIES");
    std::error_code absent;
    for (const auto& file :
         std::filesystem::directory_iterator(named != nullptr ? named : RANKRUN_TOPOLOGIES, absent)) {
        if (file.path().extension() != ".xml") continue;
        const Machine machine = load_machine(file.path());
        const int cores = static_cast<int>(machine.cores.size());
        for (int ranks = 1; ranks <= 2 * cores; ++ranks) {
            CAPTURE(file.path(), ranks);
            check_real_plan(machine, plan(machine, {.ranks = ranks}));
        }
    }
}
