// The reports of rankrun-info's topology, binding and gpus subcommands. Each is printed as text or as JSON.
#pragma once

#include <rankrun/placement.hpp>

namespace rankrun::info {

struct TopologyReport {
    placement::Machine machine;
    std::vector<int> ring;  ///< the best ring of the GPUs that respond

    /// Describes the machine in the hwloc XML file, or this host if no file is given.
    static TopologyReport gather(const std::optional<std::string>& xml_file);
};

struct BindingReport {
    std::string host;
    std::optional<int> rank;
    placement::CurrentBinding binding;
    int cores = 0;
    placement::IdSet cpu_numa;  ///< the NUMA nodes of the process's CPUs
    std::optional<std::string> visible_devices, net_devices;
    std::vector<placement::PlannedGpu> gpus;  ///< all GPUs that the process sees
    std::optional<bool> remote;  ///< whether the process may run far from its own GPU; empty if it has none

    static BindingReport gather();
};

struct GpusReport {
    bool driver = false;
    std::string driver_problem;
    std::vector<std::pair<placement::Gpu, placement::GpuStatus>> gpus;

    static GpusReport gather();
};

/// Returns the name of the nearest component that the PCI paths of two GPUs share.
const char* path_name(const placement::Machine& machine, int gpu_a, int gpu_b);

std::string as_text(const TopologyReport& report);
std::string as_text(const BindingReport& report);
std::string as_text(const GpusReport& report);
std::string as_json(const TopologyReport& report);
std::string as_json(const BindingReport& report);
std::string as_json(const GpusReport& report);

}  // namespace rankrun::info
