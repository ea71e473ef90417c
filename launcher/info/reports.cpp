#include "info/reports.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>

#include "ranks/nvml_helper.hpp"

namespace rankrun::info {
namespace {

std::optional<std::string> text_variable(const char* name) {
    const char* value = std::getenv(name);
    return value ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<int> number_variable(const char* name) {
    const std::string text = text_variable(name).value_or("");
    int number = -1;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number >= 0 ? std::optional(number) : std::nullopt;
}

/// Returns the GPUs that CUDA would show this process, in CUDA's order.
std::vector<placement::PlannedGpu> visible_gpus(const placement::Machine& machine,
                                                const placement::Request& request) {
    std::vector<placement::PlannedGpu> gpus;
    if (placement::usable_gpu_count(machine, request) == 0) return gpus;
    for (const placement::RankPlan& rank : placement::plan(machine, request).ranks)
        gpus.push_back(rank.gpus[0]);
    return gpus;
}

}  // namespace

TopologyReport TopologyReport::gather(const std::optional<std::string>& xml_file) {
    TopologyReport report{xml_file ? placement::load_machine(*xml_file)
                                   : launcher::discover_host(placement::Discovery::everything()).machine()};
    std::vector<int> gpus;
    for (const placement::Gpu& gpu : report.machine.gpus) {
        if (gpu.fault.empty()) gpus.push_back(gpu.index);
    }
    for (int place : placement::best_ring(report.machine, gpus)) report.ring.push_back(gpus[place]);
    return report;
}

BindingReport BindingReport::gather() {
    char host[HOST_NAME_MAX + 1] = {};
    gethostname(host, HOST_NAME_MAX);
    BindingReport report{host, number_variable("RANKRUN_RANK"), placement::current_binding()};
    report.visible_devices = text_variable("CUDA_VISIBLE_DEVICES");
    report.net_devices = text_variable("UCX_NET_DEVICES");

    const placement::Request request = placement::Request::inheriting(text_variable);
    const placement::Machine machine =
        launcher::discover_host(placement::Discovery::needed_for(request)).machine();
    report.cores = static_cast<int>(machine.cores.size());
    for (const placement::Core& core : machine.cores) {
        if (core.numa >= 0) report.cpu_numa.insert(core.numa);
    }
    report.gpus = visible_gpus(machine, request);

    // A rank with several GPUs may run near any of them. A rank that sees all of the job's GPUs has only one
    // of its own, which RANKRUN_DEVICE names.
    const size_t own = number_variable("RANKRUN_DEVICE").value_or(0);
    placement::IdSet near;
    for (size_t i = 0; i < report.gpus.size() && machine.gpus_known; ++i) {
        const std::optional<int> index = report.gpus[i].index;
        if (index && (own == 0 || own == i)) near |= machine.gpus.at(*index).near.cpus;
    }
    if (!near.empty()) report.remote = !report.binding.cpus.within(near);
    return report;
}

GpusReport GpusReport::gather() {
    const placement::Host host = launcher::discover_host({.models = true, .fabric = true});
    GpusReport report{host.machine().gpus_known, host.machine().driver_problem};
    for (const placement::Gpu& gpu : host.machine().gpus) {
        report.gpus.emplace_back(gpu, placement::gpu_status(host, gpu.index));
    }
    return report;
}

const char* path_name(const placement::Machine& machine, int gpu_a, int gpu_b) {
    const placement::Locality &a = machine.gpus[gpu_a].near, &b = machine.gpus[gpu_b].near;
    switch (std::max(placement::distance(a, b), placement::distance(b, a))) {
        case placement::Distance::pci_switch: return "switch";
        case placement::Distance::host_bridge: return "bridge";
        case placement::Distance::numa: return "numa";
        case placement::Distance::package: return "package";
        case placement::Distance::system: break;
    }
    return "system";
}

}  // namespace rankrun::info
