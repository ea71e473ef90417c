#include <rankrun/placement.hpp>

#include "plan/gpu_lists.hpp"

#include <cstdlib>

namespace rankrun::placement {
namespace {

std::optional<std::string> inherited_variable(const char* name) {
    const char* value = std::getenv(name);
    return value ? std::optional<std::string>(value) : std::nullopt;
}

struct OwnPlan {
    RankPlan rank;
    Locality near_gpu;
};

OwnPlan plan_for_self(std::string_view gpu, BindTo bind) {
    if (parse_gpu_list(gpu).size() != 1) {
        throw PlacementError("'" + std::string(gpu) + "' names several GPUs; give one index or UUID");
    }
    Request request = Request::inheriting(inherited_variable);
    request.ranks = 1;
    request.gpu_list = gpu;
    request.bind = bind;
    Discovery wanted = Discovery::needed_for(request);
    wanted.skip_plugins = false;  // skipping calls setenv(), and the program may have threads
    const Host host(wanted);
    const Machine& machine = host.machine();
    RankPlan rank = plan(machine, request).ranks.front();
    const std::optional<int> index = rank.gpus.front().index;
    if (!machine.gpus_known || !index) {
        throw PlacementError(!machine.driver_problem.empty()
                                 ? machine.driver_problem
                                 : "there is no NVIDIA driver to say where GPU " + std::string(gpu) +
                                       " is; check that libnvidia-ml.so.1 can be loaded");
    }
    return {std::move(rank), machine.gpus.at(*index).near};
}

}  // namespace

RankPlan plan_for_gpu(std::string_view gpu, BindTo bind) {
    return plan_for_self(gpu, bind).rank;
}

RankPlan bind_near_gpu(std::string_view gpu, BindTo bind) {
    RankPlan rank = plan_for_gpu(gpu, bind);
    const Binding binding(rank);
    BindResult result = binding.apply();
    if (result.memory != 0 && !bind.named) {
        result.memory = 0;
        rank.memory = MemoryPolicy::inherit;
    }
    if (!result.ok()) throw PlacementError(binding.explain(result));
    return rank;
}

RankPlan bind_to_gpu(std::string_view gpu, BindTo bind) {
    RankPlan rank = bind_near_gpu(gpu, bind);
    for (const auto& [name, value] : rank.identity) setenv(name.c_str(), value.c_str(), 1);
    for (const auto& [name, value] : rank.defaults) {
        // Do not set OMP_NUM_THREADS: other processes may have bound themselves to the same cores.
        if (name == "UCX_NET_DEVICES") setenv(name.c_str(), value.c_str(), 0);
    }
    return rank;
}

Verdict verify_binding(std::string_view gpu) {
    Locality near;
    try {
        near = plan_for_self(gpu, {}).near_gpu;
    } catch (const PlacementError& error) {
        return {{error.what()}};
    }
    Verdict verdict;
    const std::string name = "GPU " + std::string(gpu);
    const CurrentBinding current = current_binding();
    if (near.cpus.empty()) {
        verdict.problems.push_back("the system does not say which CPUs are near " + name);
    } else if (!current.cpus.within(near.cpus)) {
        verdict.problems.push_back("the thread may run on CPUs " + current.cpus.text() + ", and only " +
                                   near.cpus.text() + " are near " + name);
    }
    if (!near.numa.empty() && !current.numa.within(near.numa)) {
        verdict.problems.push_back("memory comes from NUMA node " + current.numa.text() + ", and only " +
                                   near.numa.text() + " is near " + name);
    }
    return verdict;
}

}  // namespace rankrun::placement
