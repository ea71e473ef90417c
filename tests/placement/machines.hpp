// Machines made to order, and ways to read a plan.
#pragma once

#include <rankrun/placement.hpp>

#include "catch.hpp"

#include <string>
#include <vector>

using namespace rankrun::placement;
using Texts = std::vector<std::string>;

template <>
struct Catch::StringMaker<IdSet> {
    static std::string convert(const IdSet& ids) { return "{" + ids.text() + "}"; }
};

struct Shape {
    std::vector<int> gpu_sockets = {0, 0, 1, 1};  ///< in PCI order
    int sockets = 2, cores = 4, threads = 2;      ///< cores of a socket, threads of a core
    int numa_step = 1;
};

inline std::string uuid_of(int gpu) {
    return "GPU-" + std::to_string(1000 + gpu) + "abcd-0000-0000-0000-000000000000";
}

/// Sibling threads are numbered far apart, as on x86.
inline Machine make_machine(const Shape& shape = {}) {
    Machine machine;
    std::vector<Locality> sockets(shape.sockets);
    const int all_cores = shape.sockets * shape.cores;
    for (int index = 0; index < all_cores; ++index) {
        const int socket = index / shape.cores;
        Core core{{}, socket * shape.numa_step, socket};
        for (int thread = 0; thread < shape.threads; ++thread) core.cpus.insert(thread * all_cores + index);
        sockets[socket].cpus |= core.cpus;
        sockets[socket].numa = {core.numa};
        sockets[socket].package = socket;
        machine.numa.insert(core.numa);
        machine.cores.push_back(core);
    }
    machine.gpus_known = true;
    for (int socket : shape.gpu_sockets) {
        const int index = static_cast<int>(machine.gpus.size());
        machine.gpus.push_back(
            {index, "0000:" + std::to_string(10 + index) + ":00.0", uuid_of(index), "A", sockets[socket]});
    }
    return machine;
}

inline void confine(Machine& machine, const IdSet& cpuset) {
    for (Core& core : machine.cores) core.cpus = core.cpus & cpuset;
    std::erase_if(machine.cores, [](const Core& core) { return core.cpus.empty(); });
}

inline void add_nvlink(Machine& machine, int a, int b, int bandwidth = 50) {
    machine.links.resize(machine.gpus.size(), std::vector<GpuLink>(machine.gpus.size()));
    machine.links[a][b].nvlink = machine.links[b][a].nvlink = bandwidth;
}

inline std::string value_of(const RankPlan& rank, const std::string& variable) {
    for (const Variables* variables : {&rank.identity, &rank.defaults}) {
        for (const auto& [name, value] : *variables) {
            if (name == variable) return value;
        }
    }
    return "unset";
}

inline Texts values_of(const Plan& plan, const std::string& variable) {
    Texts values;
    for (const RankPlan& rank : plan.ranks) values.push_back(value_of(rank, variable));
    return values;
}

inline Texts devices(const Plan& plan) {
    return values_of(plan, "CUDA_VISIBLE_DEVICES");
}

inline Texts cpu_lists(const Plan& plan) {
    Texts lists;
    for (const RankPlan& rank : plan.ranks) lists.push_back(rank.cpus.text());
    return lists;
}

inline std::string only_warning(const Plan& plan) {
    REQUIRE(plan.warnings.size() == 1);
    return plan.warnings[0];
}
