// Bindings, applied for real. Each test binds a thread of its own, and leaves the others as they were.

#include "refuse_syscall.hpp"
#include "stand_in.hpp"

#include <future>

namespace {

template <class Work>
void in_a_thread(Work work) {
    std::async(std::launch::async, work).get();
}

RankPlan on_last_cpu(MemoryPolicy memory) {
    return {.cpus = {current_binding().cpus.ids().back()},
            .numa = {Host({.gpus = false}).machine().numa.ids().front()},
            .bind_cpus = true,
            .memory = memory};
}

/// False in a container that refuses the calls, where only the refusal can be tested.
bool has_memory_policies() {
    return !current_binding().memory_policy.empty();
}

}  // namespace

TEST_CASE("a binding is applied, and discovery then stays inside it") {
    const MemoryPolicy policy = GENERATE(MemoryPolicy::preferred, MemoryPolicy::bind);
    const RankPlan rank = on_last_cpu(policy);
    in_a_thread([&] {
        const BindResult result = Binding(rank).apply();
        CHECK(result.cpu == 0);
        CHECK(current_binding().cpus == rank.cpus);
        const Machine machine = Host({.gpus = false}).machine();
        CHECK(machine.cpus() == rank.cpus);
        REQUIRE(result.ok() == has_memory_policies());
        if (!result.ok()) return;
        CHECK(current_binding().memory_policy == (policy == MemoryPolicy::bind ? "bind" : "preferred"));
        CHECK(current_binding().numa == rank.numa);
        CHECK(machine.memory_policy_inherited);
    });
}

TEST_CASE("reading back catches a binding that the kernel narrowed") {
    RankPlan rank = on_last_cpu(MemoryPolicy::inherit);
    rank.cpus.insert(9000);
    in_a_thread([&] {
        const Binding binding(rank);
        const BindResult result = binding.apply();
        CHECK(result.cpu == BindResult::differs);
        CHECK_THAT(binding.explain(result), ContainsSubstring("only a part"));
    });
}

TEST_CASE("a refused memory policy is reported, and the CPUs are still bound") {
    const RankPlan rank = on_last_cpu(MemoryPolicy::bind);
    in_a_thread([&] {
        REQUIRE(refuse_syscall(SYS_set_mempolicy));
        const Binding binding(rank);
        const BindResult result = binding.apply();
        CHECK(result.memory == EPERM);
        CHECK(current_binding().cpus == rank.cpus);
        CHECK_THAT(binding.explain(result), ContainsSubstring("CAP_SYS_NICE"));
        CHECK(binding.explain({}).empty());
    });
}

TEST_CASE("a process binds itself to a GPU, and verifies it") {
    StandIn gpus(2);
    const IdSet before = current_binding().cpus;
    const int cpu = before.ids().back();
    gpus.set(0, "cpus=5000");
    gpus.set(1, "cpus=" + std::to_string(cpu));
    // Whole cores are bound, so the GPU is near all threads of that CPU's core.
    const IdSet core = plan(Host().machine(), {.gpu_list = "1"}).ranks[0].cpus;
    std::string list;
    for (int thread : core.ids()) list += (list.empty() ? "" : ",") + std::to_string(thread);
    gpus.set(1, "cpus=" + list);

    in_a_thread([&] {
        CHECK(verify_binding("1").ok() == (before == core));
        CHECK_THAT(verify_binding("0").problems.at(0), ContainsSubstring("only 5000 are near GPU 0"));
        CHECK(bind_to_gpu("1").cpus == core);
        CHECK(current_binding().cpus == core);
        CHECK(std::string(std::getenv("CUDA_VISIBLE_DEVICES")) == "1");
        CHECK(verify_binding(uuid_of(1)).ok());
        CHECK_THAT(verify_binding("0").problems.at(0), ContainsSubstring("not in CUDA_VISIBLE_DEVICES=1"));
    });
}

TEST_CASE("binding oneself fails clearly") {
    StandIn gpus(2);
    in_a_thread([&] {
        CHECK_THROWS_WITH(bind_to_gpu("2"), ContainsSubstring("choose from 0,1"));
        CHECK_THROWS_WITH(bind_to_gpu("0-1"), ContainsSubstring("several GPUs"));
        REQUIRE(refuse_syscall(SYS_set_mempolicy));
        CHECK_THROWS_WITH(bind_to_gpu("0", {.named = true}), ContainsSubstring("set_mempolicy"));
        CHECK(bind_to_gpu("0").memory == MemoryPolicy::inherit);
        gpus.add_line("init 9");
        CHECK_THROWS_WITH(bind_to_gpu("0"), ContainsSubstring("no NVIDIA driver"));
    });
}
