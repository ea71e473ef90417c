// Which cores a rank gets where there is a choice, and the requests that steer it.

#include "machines.hpp"

namespace {

// Two sockets of four NUMA nodes, with four cores in each, and GPUs at nodes 1, 2, 6 and 7.
Machine with_bare_nodes() {
    Machine machine = make_machine({.gpu_sockets = {1, 2, 6, 7}, .sockets = 8, .threads = 1});
    for (Core& core : machine.cores) core.package = core.numa / 4;
    return machine;
}

// Four fast cores, which come last, and eight slow ones.
Machine hybrid(std::vector<int> gpus = {}) {
    Machine machine = make_machine({.gpu_sockets = std::move(gpus), .sockets = 1, .cores = 12, .threads = 1});
    for (int core = 0; core < 8; ++core) machine.cores[core].kind = 1;
    return machine;
}

Texts each_gpu_alone(const Machine& machine, int cores) {
    Texts lists;
    for (const Gpu& gpu : machine.gpus)
        lists.push_back(
            cpu_lists(plan(machine, {.gpu_list = std::to_string(gpu.index), .cpus_per_rank = cores}))[0]);
    return lists;
}

}  // namespace

TEST_CASE("jobs on different GPUs get different cores, near or far") {
    const Machine machine = make_machine({.gpu_sockets = {0, 0, 0}, .cores = 6, .threads = 1});
    CHECK(each_gpu_alone(machine, 2) == Texts{"0-1", "2-3", "4-5"});
    CHECK(cpu_lists(plan(machine, {.gpu_list = "0,1", .cpus_per_rank = 2})) == Texts{"0-1", "2-3"});
    CHECK(each_gpu_alone(with_bare_nodes(), 8) == Texts{"0-7", "8-15", "20-27", "16-19,28-31"});
    CHECK(each_gpu_alone(hybrid({0, 0}), 3) == Texts{"0,8-9", "4,10-11"});
}

TEST_CASE("more cores come from the nearest node") {
    Machine machine = with_bare_nodes();
    machine.gpus.resize(1);
    machine.gpus[0].near = with_bare_nodes().gpus[3].near;
    CHECK(cpu_lists(plan(machine, {.cpus_per_rank = 6})) == Texts{"24-25,28-31"});
    for (int node = 0; node < 8; ++node)
        machine.numa_distances[{7, node}] = node == 7 ? 10 : node == 4 ? 11 : 20;
    CHECK(cpu_lists(plan(machine, {.cpus_per_rank = 6})) == Texts{"16-17,28-31"});
}

TEST_CASE("cores near no GPU are mentioned, and used once ranks must share") {
    const Machine machine = with_bare_nodes();
    CHECK_THAT(plan(machine, {}).note,
               ContainsSubstring("16 of 32 cores") && ContainsSubstring("--cpus-per-rank 8"));
    CHECK(plan(machine, {.cpus_per_rank = 4}).note.empty());
    CHECK(plan(machine, {.gpu_list = "0"}).note.empty());
    IdSet used;
    for (const RankPlan& rank : plan(machine, {.ranks = 33}).ranks) used |= rank.cpus;
    CHECK(used == machine.cpus());
}

TEST_CASE("ranks get a like mix of fast and slow cores, the fast ones first") {
    CHECK(cpu_lists(plan(hybrid(), {.ranks = 2})) == Texts{"0-3,8-9", "4-7,10-11"});
    CHECK(cpu_lists(plan(hybrid(), {.ranks = 2, .cpus_per_rank = 2})) == Texts{"8-9", "10-11"});
    CHECK(cpu_lists(plan(hybrid(), {.ranks = 3, .cpus_per_rank = 2})) == Texts{"8-9", "0,10", "1,11"});
    CHECK(cpu_lists(plan(hybrid(), {.ranks = 12}))[0] == "8");
}

TEST_CASE("packed ranks fill one socket first") {
    const Machine machine = make_machine({.gpu_sockets = {}, .threads = 1});
    CHECK(cpu_lists(plan(machine, {.ranks = 2, .packed = true})) == Texts{"0-1", "2-3"});
    CHECK(cpu_lists(plan(machine, {.ranks = 5, .packed = true})) == Texts{"0", "1", "2", "3", "4"});
    CHECK(cpu_lists(plan(machine, {.ranks = 2, .cpus_per_rank = 3, .packed = true})) == Texts{"0-2", "3-5"});
}

TEST_CASE("a rank is bound to a core, a NUMA node or a socket") {
    const Machine machine = with_bare_nodes();
    CHECK(cpu_lists(plan(machine, {.width = Width::core})) == Texts{"4", "8", "24", "28"});
    CHECK(cpu_lists(plan(machine, {.ranks = 2, .gpu_list = "0", .width = Width::numa})) == Texts(2, "4-7"));
    const Plan sockets = plan(machine, {.width = Width::socket});
    CHECK(cpu_lists(sockets) == Texts{"0-15", "0-15", "16-31", "16-31"});
    CHECK(values_of(sockets, "OMP_NUM_THREADS") == Texts(4, "4"));
    CHECK(cpu_lists(plan(machine, {.visible_devices = "", .width = Width::socket})) == Texts{"0-15"});
}

TEST_CASE("listed CPUs are taken as they are, even when a rank moves to another GPU") {
    const Machine machine = make_machine();
    Request request{.ranks = 2, .cpu_lists = {{0}, {4, 12, 5}}};
    const Plan listed = plan(machine, request);
    CHECK(cpu_lists(listed) == Texts{"0", "4-5,12"});
    CHECK((listed.ranks[1].remote && listed.ranks[1].cores == 2 && listed.ranks[1].numa == IdSet{1}));
    request.excluded = {{0, "broken"}};
    CHECK(cpu_lists(replace_rank(machine, request, listed, 0)) == cpu_lists(listed));
    CHECK_THROWS_WITH(plan(machine, {.ranks = 2, .cpu_lists = {{0}}}), ContainsSubstring("local rank 1"));
    CHECK_THROWS_WITH(plan(machine, {.ranks = 1, .cpu_lists = {{99}}}), ContainsSubstring("only 0-15"));
}

TEST_CASE("AMD's lists apply one within the other, and a rank's are made to agree") {
    Machine machine = make_machine();
    machine.vendor = Vendor::amd;
    const auto shown = [&](Variables lists, std::optional<std::string> cuda = {}) {
        return values_of(plan(machine, {.visible_devices = std::move(cuda), .amd_lists = std::move(lists)}),
                         "ROCR_VISIBLE_DEVICES");
    };
    CHECK(shown({}) == Texts{"0", "1", "2", "3"});
    CHECK(shown({{"ROCR_VISIBLE_DEVICES", "3,1"}, {"HIP_VISIBLE_DEVICES", "1"}}) == Texts{"1"});
    CHECK(shown({{"ROCR_VISIBLE_DEVICES", "2,3"}}, "2,3") == Texts{"2", "3"});
    CHECK(shown({}, "2") == Texts{"2"});
    CHECK(shown({{"ROCR_VISIBLE_DEVICES", ""}}) == Texts{"unset"});
    CHECK(values_of(plan(machine, {.amd_lists = {{"HIP_VISIBLE_DEVICES", "3,2"}}}), "HIP_VISIBLE_DEVICES") ==
          Texts(2, "0"));
    CHECK_THROWS_WITH(plan(machine, {.gpu_list = "0", .amd_lists = {{"ROCR_VISIBLE_DEVICES", "1"}}}),
                      ContainsSubstring("not in ROCR_VISIBLE_DEVICES=1"));
}
