// Dealing GPUs: sharing, sets, visibility, rings, and stand-ins for unhealthy ones.

#include "machines.hpp"

#include <algorithm>

TEST_CASE("GPUs go round-robin, and sharing that was not asked for warns once") {
    const Plan result = plan(make_machine(), {.ranks = 5, .gpu_list = "2,0"});
    CHECK(devices(result) == Texts{"2", "0", "2", "0", "2"});
    CHECK_THAT(only_warning(result), ContainsSubstring("5 ranks share 2 GPUs"));
    CHECK(plan(make_machine(), {.ranks = 1, .gpu_list = "0", .gpu_share = Share{1, 2}}).warnings.empty());
}

TEST_CASE("with all GPUs visible, a rank's own is at its local rank") {
    const Plan all = plan(make_machine(), {.gpu_list = "3,1", .visibility = Visibility::all});
    CHECK(devices(all) == Texts(2, "3,1"));
    CHECK(values_of(all, "RANKRUN_DEVICE") == Texts{"0", "1"});
    CHECK(values_of(all, "NCCL_TESTS_DEVICE") == Texts(2, "unset"));
    const Plan own = plan(make_machine(), {.gpu_list = "3,1"});
    CHECK(values_of(own, "RANKRUN_DEVICE") == Texts(2, "0"));
    CHECK(values_of(own, "NCCL_TESTS_DEVICE") == Texts(2, "0"));
}

TEST_CASE("several GPUs for a rank are the best connected, unless -g gives the order") {
    Machine machine = make_machine({{0, 1, 0, 1}});
    CHECK(devices(plan(machine, {.gpus_per_rank = 2})) == Texts{"0,2", "1,3"});
    add_nvlink(machine, 0, 1, 100);
    add_nvlink(machine, 0, 3, 75);
    add_nvlink(machine, 1, 2, 75);
    CHECK(devices(plan(machine, {.ranks = 1, .gpus_per_rank = 2})) == Texts{"0,1"});
    CHECK(devices(plan(machine, {.gpus_per_rank = 2})) == Texts{"0,3", "1,2"});
    CHECK(devices(plan(machine, {.gpu_list = "0-3", .gpus_per_rank = 2})) == Texts{"0,1", "2,3"});
    CHECK_THROWS_WITH(plan(machine, {.gpus_per_rank = 5}), ContainsSubstring("only 0,1,2,3"));
    CHECK_THROWS_WITH(plan(machine, {.gpu_list = "0,0,1,1", .gpus_per_rank = 2}), ContainsSubstring("twice"));
}

TEST_CASE("the ring follows the links, for few GPUs and for many") {
    const int count = GENERATE(5, 8, 16);
    Machine machine = make_machine({std::vector<int>(count, 0)});
    for (int gpu = 0; gpu < count; ++gpu) add_nvlink(machine, gpu, (gpu + 3) % count);
    std::vector<int> ring(count, -1);
    for (const RankPlan& rank : plan(machine, {}).ranks) ring.at(rank.ring_position) = *rank.gpus[0].index;
    for (int i = 0; i < count; ++i) CHECK(machine.links.at(ring[i]).at(ring[(i + 1) % count]).nvlink > 0);
}

TEST_CASE("only the rank on an unhealthy GPU moves, to the best spare") {
    Machine machine = make_machine({{0, 1, 0, 1, 0}});
    Request request{.ranks = 2, .excluded = {{1, "it reported Xid 79"}}};
    const Plan result = plan(machine, request);
    CHECK(devices(result) == Texts{"0", "3"});
    CHECK_THAT(only_warning(result), ContainsSubstring("GPU 1 is left out: it reported Xid 79"));
    CHECK(usable_gpu_count(machine, request) == 4);
    CHECK(candidate_gpus(machine, request).size() == 5);
    CHECK(devices(plan(machine, {.excluded = request.excluded})) == Texts{"0", "2", "3", "4"});

    add_nvlink(machine, 0, 4);
    CHECK(devices(plan(machine, request)) == Texts{"0", "4"});
    request.excluded[0].lost = true;
    CHECK(devices(plan(machine, request)) == Texts{uuid_of(0), uuid_of(4)});
}

TEST_CASE("a respawned rank keeps its GPU, else takes a spare, else fails") {
    const Machine machine = make_machine();
    Request request{.ranks = 2, .gpu_list = "0-2"};
    const Plan first = plan(machine, request);
    const Plan same = replace_rank(machine, request, first, 1);
    CHECK(devices(same) == devices(first));
    CHECK(cpu_lists(same) == cpu_lists(first));

    request.excluded = {{1, "broken"}};
    const Plan moved = replace_rank(machine, request, first, 1);
    CHECK(devices(moved) == Texts{"0", "2"});
    CHECK(cpu_lists(moved) == Texts{"0-1,8-9", "4-5,12-13"});
    CHECK(moved.ranks[1].numa == IdSet{1});
    CHECK(moved.warnings.empty());

    request.excluded.push_back({2, "broken"});
    CHECK_THROWS_WITH(replace_rank(machine, request, moved, 1), ContainsSubstring("to have its own"));
    CHECK_THROWS_WITH(plan(machine, request), ContainsSubstring("to have its own"));

    request.excluded = {{2, "broken"}};
    CHECK(devices(replace_rank(machine, request, moved, 1)) == Texts{"0", "1"});
    request.excluded = {{0, "broken"}, {1, "broken"}, {2, "melted"}};
    CHECK_THROWS_WITH(replace_rank(machine, request, moved, 1), ContainsSubstring("GPU 2: melted"));
    CHECK_THROWS_WITH(plan(machine, request), ContainsSubstring("too few healthy GPUs"));
}

TEST_CASE("ranks that were asked to share GPUs may share the healthy ones") {
    const Machine machine = make_machine();
    Request request{.ranks = 4, .gpu_list = GENERATE("0,1", "0,0,1,1")};
    CHECK(distinct_gpu_count(machine, request) == 2);
    const Plan first = plan(machine, request);
    request.excluded = {{1, "broken"}};
    CHECK(devices(plan(machine, request)) == Texts{"0", "0", "0", "0"});
    CHECK(devices(replace_rank(machine, request, first, 3)).back() == "0");
}

TEST_CASE("a respawned rank does not take a spare GPU that another launcher may have taken") {
    const Machine machine = make_machine();
    Request request{.ranks = 1, .gpu_share = Share{1, 2}, .core_share = Share{1, 2}};
    const Plan first = plan(machine, request);
    request.excluded = {{0, "broken"}};
    CHECK(devices(replace_rank(machine, request, first, 0)) == Texts{"1"});
    request.excluded.push_back({1, "broken"});
    CHECK_THROWS_WITH(replace_rank(machine, request, first, 0), ContainsSubstring("another launcher"));
}

TEST_CASE("a respawned rank takes neither the GPU nor the cores of another launcher") {
    const Machine machine = make_machine();
    Request request{.ranks = 1, .gpu_share = Share{0, 3}, .core_share = Share{0, 3}};
    const Plan first = plan(machine, request);
    request.excluded = {{0, "broken"}};
    const Plan moved = replace_rank(machine, request, first, 0);
    CHECK(devices(moved) == Texts{"3"});
    CHECK(cpu_lists(moved) == cpu_lists(first));
    CHECK(moved.ranks[0].remote);
}

TEST_CASE("confined ranks get the GPUs near their CPUs, unless -g gives the order") {
    const auto dealt = [](const std::vector<IdSet>& cpus, Request request = {}) {
        request.ranks = static_cast<int>(cpus.size());
        request.gpu_share_cpus = cpus;
        return devices(plan(make_machine(), request));
    };
    CHECK(dealt({{0}, {4}, {1}, {5}}) == Texts{"0", "2", "1", "3"});
    CHECK(dealt({{0}, {4}, {1}, {5}}, {.gpu_list = "0-3"}) == Texts{"0", "1", "2", "3"});
    CHECK(dealt({{4}}) == Texts{"2"});
    CHECK(dealt({{4}, {0}}, {.gpus_per_rank = 2}) == Texts{"2,3", "0,1"});
}

TEST_CASE("for every way to confine up to six ranks, no matching has more of them near") {
    const std::vector<IdSet> choices{{0}, {4}, {0, 4}};
    for (int ranks = 1, ways = 3; ranks <= 6; ++ranks, ways *= 3) {
        for (int way = 0; way < ways; ++way) {
            Request request{.ranks = ranks};
            for (int rank = 0, rest = way; rank < ranks; ++rank, rest /= 3)
                request.gpu_share_cpus.push_back(choices[rest % 3]);
            const auto near_in = [&](const std::vector<int>& gpus) {
                int near = 0;
                for (int rank = 0; rank < ranks; ++rank)
                    near += request.gpu_share_cpus[rank].contains(gpus[rank] / 2 * 4);
                return near;
            };
            std::vector<int> slots, given;
            for (int slot = 0; slot < std::max(ranks, 4); ++slot) slots.push_back(slot % 4);
            std::sort(slots.begin(), slots.end());
            int best = 0;
            do best = std::max(best, near_in(slots));
            while (std::next_permutation(slots.begin(), slots.end()));

            for (const std::string& gpu : devices(plan(make_machine(), request)))
                given.push_back(std::stoi(gpu));
            REQUIRE(near_in(given) == best);
            std::sort(given.begin(), given.end());
            REQUIRE(std::includes(slots.begin(), slots.end(), given.begin(), given.end()));
        }
    }
}

TEST_CASE("CPUs that were asked for are given, even far ones, as long as there are enough") {
    CHECK(plan(make_machine(), {.ranks = 1, .least_cpus = 4}).ranks[0].cores == 4);
    const RankPlan wide = plan(make_machine(), {.ranks = 1, .least_cpus = 11}).ranks[0];
    CHECK((wide.cores == 6 && wide.remote));
    const Plan tight = plan(make_machine(), {.ranks = 2, .least_cpus = 99});
    CHECK((tight.ranks[0].cores == 4 && !tight.ranks[0].cpus.intersects(tight.ranks[1].cpus)));
}
