// What each subcommand of rankrun-info finds out, and its two printed forms.
#pragma once

#include <rankrun/placement.hpp>

namespace rankrun::info {

struct TopologyReport {
    placement::Machine machine;
    std::vector<int> ring;  ///< of the GPUs that answer

    /// Of this host, or of the machine in an hwloc XML file.
    static TopologyReport gather(const std::optional<std::string>& xml_file);
};

struct BindingReport {
    std::string host;
    std::optional<int> rank;
    placement::CurrentBinding binding;
    int cores = 0;
    placement::IdSet cpu_numa;  ///< the nodes of its CPUs
    std::optional<std::string> visible_devices, net_devices;
    std::vector<placement::PlannedGpu> gpus;  ///< all that it sees
    std::optional<bool> remote;               ///< from its own GPU; unknown without one

    static BindingReport gather();
};

struct GpusReport {
    bool driver = false;
    std::string driver_problem;
    std::vector<std::pair<placement::Gpu, placement::GpuStatus>> gpus;

    static GpusReport gather();
};

/// The nearest thing that two GPUs share on their PCI path.
const char* path_name(const placement::Machine& machine, int gpu_a, int gpu_b);

std::string as_text(const TopologyReport& report);
std::string as_text(const BindingReport& report);
std::string as_text(const GpusReport& report);
std::string as_json(const TopologyReport& report);
std::string as_json(const BindingReport& report);
std::string as_json(const GpusReport& report);

}  // namespace rankrun::info
