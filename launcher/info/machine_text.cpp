// Formats the reports of info/reports.hpp as text and tables.

#include "info/reports.hpp"
#include "io/table.hpp"
#include "os/text.hpp"

#include <map>

namespace rankrun::info {
namespace {

std::string or_unknown(const std::string& text) {
    return text.empty() ? "unknown" : text;
}

template <class Number>
std::string measure(const std::optional<Number>& value, const char* unit, Number scale = 1) {
    return value ? std::to_string(*value / scale) + unit : "unknown";
}

std::string no_gpus(bool driver, const std::string& problem) {
    if (!problem.empty()) return "No GPUs: " + problem + ".\n";
    return driver ? "No GPUs.\n" : "No GPUs: there is no NVIDIA driver, and no AMD GPU.\n";
}

std::string numa_table(const placement::Machine& machine) {
    if (machine.cores.empty()) return "No cores are listed.\n";
    std::map<int, std::pair<int, placement::IdSet>> nodes;
    for (const placement::Core& core : machine.cores) {
        ++nodes[core.numa].first;
        nodes[core.numa].second |= core.cpus;
    }
    std::vector<Row> rows{{"NUMA", "CORES", "CPUS"}};
    for (const auto& [node, cores] : nodes) {
        rows.push_back(
            {node < 0 ? "" : std::to_string(node), std::to_string(cores.first), cores.second.text()});
    }
    return aligned(rows);
}

std::string gpu_table(const placement::Machine& machine) {
    if (machine.gpus.empty()) return no_gpus(machine.gpus_known, machine.driver_problem);
    std::vector<Row> rows{{"GPU", "PCI", "MODEL", "NUMA", "NEAR CPUS", "NEAREST NICS"}};
    for (const placement::Gpu& gpu : machine.gpus) {
        rows.push_back({std::to_string(gpu.index), or_unknown(gpu.pci), or_unknown(gpu.model),
                        or_unknown(gpu.near.numa.text()), or_unknown(gpu.near.cpus.text()),
                        os::join(placement::nearest_nics(machine, gpu.near), ",")});
    }
    return aligned(rows);
}

std::string nic_table(const placement::Machine& machine) {
    if (machine.nics.empty()) return "No fabric NICs.\n";
    std::vector<Row> rows{{"NIC", "PCI", "STATE", "LINK", "GBIT/S", "NUMA"}};
    for (const placement::Nic& nic : machine.nics) {
        rows.push_back({nic.name, nic.pci, nic.active ? "active" : "down",
                        nic.ethernet ? "Ethernet" : "fabric",
                        nic.gbit > 0 ? std::to_string(static_cast<long>(nic.gbit)) : "unknown",
                        or_unknown(nic.near.numa.text())});
    }
    return aligned(rows);
}

const char* link_prefix(const placement::Machine& machine) {
    return machine.vendor == placement::Vendor::amd ? "XG" : "NV";
}

std::string link_cell(const placement::Machine& machine, int a, int b) {
    if (a == b) return "";
    const placement::GpuLink link = machine.links.empty() ? placement::GpuLink{} : machine.links[a][b];
    return (link.nvlink > 0 ? link_prefix(machine) + std::to_string(link.nvlink) : path_name(machine, a, b)) +
           (link.peer_access == false ? "*" : "");
}

std::string link_table(const TopologyReport& report) {
    std::vector<Row> rows{{"LINKS"}};
    for (const placement::Gpu& from : report.machine.gpus) {
        rows[0].push_back(std::to_string(from.index));
        Row row{std::to_string(from.index)};
        for (const placement::Gpu& to : report.machine.gpus) {
            row.push_back(link_cell(report.machine, from.index, to.index));
        }
        rows.push_back(std::move(row));
    }
    std::vector<std::string> ring;
    for (int gpu : report.ring) ring.push_back(std::to_string(gpu));
    return aligned(rows) + link_prefix(report.machine) +
           (report.machine.vendor == placement::Vendor::amd ? "n: xGMI" : "n: NVLink") +
           " at n GB/s each way. Otherwise the nearest thing that both share. *: no peer "
           "access.\n" +
           "\nBest ring: " + os::join(ring, " ") + "\n";
}

}  // namespace

std::string as_text(const TopologyReport& report) {
    const placement::Machine& machine = report.machine;
    return numa_table(machine) + "\n" + gpu_table(machine) + "\n" + nic_table(machine) +
           (machine.gpus.size() > 1 ? "\n" + link_table(report) : "");
}

// The text is a single line, so that the reports of many ranks do not get mixed up.
std::string as_text(const BindingReport& report) {
    std::vector<std::string> gpus;
    for (const placement::PlannedGpu& gpu : report.gpus) {
        gpus.push_back(gpu.name + (gpu.pci.empty() ? "" : " at " + gpu.pci));
    }
    const placement::CurrentBinding& binding = report.binding;
    std::vector<std::string> parts{
        "CPUs " + or_unknown(binding.cpus.text()) + " (" + std::to_string(report.cores) +
            (report.cores == 1 ? " core" : " cores") + ", NUMA " + or_unknown(report.cpu_numa.text()) + ")",
        "memory " + or_unknown(binding.memory_policy) +
            (binding.numa.empty() ? "" : " " + binding.numa.text()),
        gpus.empty() ? "no GPU" : "GPU " + os::join(gpus, ", ")};
    if (report.remote) parts.back() += *report.remote ? " (remote)" : " (near)";
    if (report.net_devices) parts.push_back("NICs " + *report.net_devices);
    return (report.rank ? "rank " + std::to_string(*report.rank) + " on " : "") + report.host + ": " +
           os::join(parts, "; ") + "\n";
}

std::string as_text(const GpusReport& report) {
    if (report.gpus.empty()) return no_gpus(report.driver, report.driver_problem);
    constexpr std::uint64_t mebibyte = 1 << 20;
    std::vector<Row> rows{{"GPU", "UUID", "PCI", "MODEL", "MEMORY", "USED", "BUSY", "TEMP", "HEALTH"}};
    for (const auto& [gpu, status] : report.gpus) {
        const std::string health = status.healthy == true ? "ok" : "unknown";
        rows.push_back({std::to_string(gpu.index), or_unknown(gpu.uuid), or_unknown(gpu.pci),
                        or_unknown(gpu.model), measure(status.memory_total, " MiB", mebibyte),
                        measure(status.memory_used, " MiB", mebibyte), measure(status.utilization, "%"),
                        measure(status.temperature, " C"),
                        status.healthy == false ? "unhealthy: " + status.reason : health});
        for (const std::string& instance : gpu.mig) rows.push_back({std::to_string(gpu.index), instance});
    }
    return aligned(rows);
}

}  // namespace rankrun::info
