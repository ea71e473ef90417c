// Dealing cores, memory and NICs.

#include "machines.hpp"

TEST_CASE("ranks get whole cores and the memory near their GPUs, whatever the PCI order") {
    const Plan result = plan(make_machine({.gpu_sockets = {1, 0, 1}, .numa_step = 8}), {});
    CHECK(cpu_lists(result) == Texts{"4-5,12-13", "0-3,8-11", "6-7,14-15"});
    CHECK(values_of(result, "OMP_NUM_THREADS") == Texts{"2", "4", "2"});
    CHECK(result.ranks[0].numa == IdSet{8});
    CHECK(result.ranks[0].memory == MemoryPolicy::preferred);
}

TEST_CASE("with all GPUs on one socket, ranks leave it only rather than share a core") {
    const Machine machine = make_machine({{0, 0}});
    CHECK(cpu_lists(plan(machine, {})) == Texts{"0-1,8-9", "2-3,10-11"});
    const Plan crowded = plan(machine, {.ranks = 5});
    CHECK(cpu_lists(crowded) == Texts{"0,8", "1,9", "2,10", "3,11", "4,12"});
    CHECK_FALSE(crowded.ranks[3].remote);
    CHECK(crowded.ranks[4].remote);
}

TEST_CASE("a cpuset with none of the near cores is kept, and the rank is remote") {
    Machine machine = make_machine();
    confine(machine, {4, 5, 12});
    const Plan result = plan(machine, {.gpu_list = "0,2"});
    CHECK(cpu_lists(result) == Texts{"4,12", "5"});
    CHECK(result.ranks[0].remote);
    CHECK(result.ranks[0].numa == IdSet{1});
    CHECK_FALSE(result.ranks[1].remote);
    CHECK(result.warnings.empty());
}

TEST_CASE("with fewer cores than ranks, the near ones are shared, quietly") {
    const Plan result = plan(make_machine({.cores = 1}), {});
    CHECK(cpu_lists(result) == Texts{"0,2", "0,2", "1,3", "1,3"});
    CHECK_FALSE(result.ranks[0].own_cores);
    CHECK(result.warnings.empty());
    CHECK(values_of(plan(make_machine({{}}), {.ranks = 9}), "OMP_NUM_THREADS") == Texts(9, "1"));
}

TEST_CASE("--cpus-per-rank counts whole cores") {
    const Machine machine = make_machine();
    CHECK(cpu_lists(plan(machine, {.gpu_list = "0,2", .cpus_per_rank = 1})) == Texts{"0,8", "4,12"});
    CHECK(plan(machine, {.ranks = 1, .cpus_per_rank = 6}).ranks[0].remote);
    const Plan short_of_cores = plan(machine, {.cpus_per_rank = 3});
    CHECK(values_of(short_of_cores, "OMP_NUM_THREADS") == Texts(4, "3"));
    CHECK_THAT(only_warning(short_of_cores), ContainsSubstring("12 cores in all"));
    CHECK_THROWS_WITH(plan(machine, {.cpus_per_rank = 9}), ContainsSubstring("only 8 can be used"));
    CHECK_THROWS_AS(plan(machine, {.cpus_per_rank = 0}), PlacementError);
}

TEST_CASE("tasks with their own GPUs and the same cores split the cores") {
    const Machine machine = make_machine();
    Request first{.ranks = 1, .visible_devices = "3", .core_share = Share{0, 2}};
    Request second{.ranks = 1, .visible_devices = "0", .core_share = Share{1, 2}};
    CHECK(cpu_lists(plan(machine, first)) == Texts{"0-3,8-11"});
    CHECK(cpu_lists(plan(machine, second)) == Texts{"4-7,12-15"});
    first.core_share_near =
        second.core_share_near = {near_cpus(machine, first)[0], near_cpus(machine, second)[0]};
    CHECK(cpu_lists(plan(machine, first)) == Texts{"4-7,12-15"});
    CHECK(cpu_lists(plan(machine, second)) == Texts{"0-3,8-11"});
    CHECK_THROWS_AS(plan(machine, {.ranks = 2, .core_share = Share{1, 2}}), PlacementError);
}

TEST_CASE("naming a binding turns the others off") {
    Machine machine = make_machine();
    const RankPlan memory = plan(machine, {.bind = {true, false, true, false}}).ranks[3];
    CHECK(memory.memory == MemoryPolicy::bind);
    CHECK(memory.numa == IdSet{1});
    CHECK_FALSE(memory.bind_cpus);
    CHECK(memory.cpus == machine.cpus());
    CHECK(plan(machine, {.bind = {true, true, false, false}}).ranks[0].memory == MemoryPolicy::inherit);
    machine.memory_policy_inherited = true;
    CHECK(plan(machine, {}).ranks[0].memory == MemoryPolicy::inherit);
}

TEST_CASE("a NIC that is down, or slow Ethernet, loses to a farther one") {
    Machine machine = make_machine({{0, 1}});
    const Request network{.bind = {true, false, false, true}};
    CHECK_THAT(only_warning(plan(machine, network)), ContainsSubstring("no active fabric port"));
    machine.nics = {{"near:1", "", machine.gpus[0].near, true, true, 400},
                    {"far:1", "", machine.gpus[1].near, true, false, 400}};
    const auto chosen = [&] { return values_of(plan(machine, network), "UCX_NET_DEVICES"); };
    CHECK(chosen() == Texts{"near:1", "far:1"});
    CHECK(values_of(plan(machine, {}), "UCX_NET_DEVICES") == Texts(2, "unset"));
    machine.nics[0].active = false;
    CHECK(chosen() == Texts(2, "far:1"));
    machine.nics[0].active = true;
    machine.nics[0].gbit = 25;
    CHECK(chosen() == Texts(2, "far:1"));
    machine.nics[1].active = false;
    CHECK(chosen() == Texts(2, "near:1"));
}

TEST_CASE("each library is given only the NICs that it has names for") {
    Machine machine = make_machine({{0, 1}});
    const Request network{.ranks = 1, .bind = {true, false, false, true}};
    for (const char* name : {"cxi0", "cxi12", "cxi100", "hsn3", "cxi1:1"})
        machine.nics.push_back({name, "", machine.gpus[0].near});
    const auto settings = [&] {
        Texts values;
        for (const char* name : {"UCX_NET_DEVICES", "FI_CXI_DEVICE_NAME", "MPICH_OFI_NIC_POLICY"})
            values.push_back(values_of(plan(machine, network), name).at(0));
        return values;
    };
    CHECK(settings() == Texts{"cxi1:1", "unset", "GPU"});
    machine.gpus.clear();
    CHECK(settings() == Texts{"cxi1:1", "cxi0,cxi12", "unset"});
    machine.nics = {{"hsn3", "", {}}};
    CHECK(settings() == Texts(3, "unset"));
    CHECK_THAT(only_warning(plan(machine, network)),
               ContainsSubstring("does not know a NIC by the name hsn3"));
}

TEST_CASE("thousands of CPUs and of ranks can be planned") {
    const Machine machine = make_machine({.gpu_sockets = {0, 1, 2, 3}, .sockets = 4, .cores = 512});
    CHECK(plan(machine, {}).ranks[3].cpus.text() == "1536-2047,3584-4095");
    CHECK(plan(machine, {.ranks = 2048}).ranks.back().cpus.text() == "2047,4095");
    CHECK(plan(machine, {.ranks = 16384}).ranks.back().cpus.text() == "1536-2047,3584-4095");
}

TEST_CASE("memory stays on the allowed nodes, even if those are not near") {
    Machine machine = make_machine();
    machine.numa = {0};
    CHECK(plan(machine, {.gpu_list = "3", .bind = {.named = true}}).ranks[0].numa == IdSet{0});
}

TEST_CASE("a launcher with the cores to itself follows its GPUs as they are now") {
    const Machine machine = make_machine({{0, 1}});
    Request request{.ranks = 1};
    request.core_share_near = near_cpus(machine, request);
    request.excluded = {{0, "broken"}};
    CHECK(cpu_lists(plan(machine, request)) == Texts{"4-7,12-15"});
}

TEST_CASE("ranks may differ in their numbers of GPUs and cores") {
    Request request{.ranks = 3, .gpus_of_ranks = {0, 1, 2}, .cores_of_ranks = {1, 0, 0}};
    const Plan result = plan(make_machine(), request);
    CHECK(result.ranks[0].gpus.empty());
    CHECK((result.ranks[1].gpus.at(0).index == 2 && result.ranks[2].gpus.at(1).index == 1));
    CHECK(cpu_lists(result) == Texts{"0,8", "4-7,12-15", "1-3,9-11"});
    CHECK(result.warnings.empty());

    request.cores_of_ranks = {8, 1, 0};
    CHECK_THAT(plan(make_machine(), request).warnings.at(0), ContainsSubstring("9 cores in all"));
    request.gpus_of_ranks = {1};
    CHECK_THROWS_WITH(plan(make_machine(), request), ContainsSubstring("all 3"));
}
