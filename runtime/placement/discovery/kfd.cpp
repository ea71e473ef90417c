// Finds AMD GPUs in sysfs, and numbers them as ROCm does: in the order of the driver's nodes, without those
// that the process may not open.

#include "discovery/kfd.hpp"

#include "discovery/sysfs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <set>
#include <sstream>

namespace rankrun::placement {
namespace {

using Properties = std::map<std::string, unsigned long long>;

constexpr unsigned long long amd_vendor_id = 0x1002, xgmi_link = 11;

Properties properties_in(const std::string& folder) {
    Properties properties;
    std::istringstream lines(sysfs_text(folder + "/properties"));
    std::string name;
    for (unsigned long long value = 0; lines >> name >> value;) properties[name] = value;
    return properties;
}

bool can_open(const std::string& device) {
    const int fd = open(device.c_str(), O_RDWR | O_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

Gpu gpu_of(Properties& node) {
    Gpu gpu;
    char text[64];
    const unsigned long long location = node["location_id"];
    std::snprintf(text, sizeof text, "%04llx:%02llx:%02llx.%llx", node["domain"], location >> 8 & 0xff,
                  location >> 3 & 0x1f, location & 7);
    gpu.pci = text;
    std::snprintf(text, sizeof text, "GPU-%016llx", node["unique_id"]);
    if (node["unique_id"] != 0) gpu.uuid = text;
    const unsigned long long target = node["gfx_target_version"];
    std::snprintf(text, sizeof text, "AMD gfx%llu%llx%llx", target / 10000, target / 100 % 100, target % 100);
    if (target != 0) gpu.model = text;
    return gpu;
}

void read_xgmi(const std::string& nodes, const std::map<unsigned long long, int>& gpus, Machine& machine) {
    machine.links.assign(gpus.size(), std::vector<GpuLink>(gpus.size()));
    for (const auto& [node, from] : gpus) {
        const std::string folder = nodes + std::to_string(node) + "/io_links/";
        for (const std::string& entry : sysfs_entries(folder)) {
            Properties link = properties_in(folder + entry);
            const auto to = gpus.find(link["node_to"]);
            if (link["type"] == xgmi_link && to != gpus.end())
                machine.links[from][to->second].nvlink = static_cast<int>(link["max_bandwidth"] / 1000);
        }
    }
}

}  // namespace

void find_amd_gpus(const Discovery& wanted, const CpuMap& map, Machine& machine) {
    const std::string nodes = wanted.sysfs + "/class/kfd/kfd/topology/nodes/";
    std::set<unsigned long long> numbers;
    for (const std::string& name : sysfs_entries(nodes))
        numbers.insert(std::strtoull(name.c_str(), nullptr, 10));
    std::map<unsigned long long, int> found;
    bool closed = false;
    for (const unsigned long long number : numbers) {
        // The properties of a GPU outside this process's cgroup are unreadable, and so come back empty.
        Properties node = properties_in(nodes + std::to_string(number));
        if (node["simd_count"] == 0 || node["vendor_id"] != amd_vendor_id) continue;
        if (!can_open(wanted.devices + "/dri/renderD" + std::to_string(node["drm_render_minor"]))) {
            closed = true;
            continue;
        }
        Gpu& gpu = machine.gpus.emplace_back(gpu_of(node));
        gpu.index = found[number] = static_cast<int>(machine.gpus.size()) - 1;
        // The partitions of a GPU differ only in their PCI function number, and only function 0 is a real
        // device.
        gpu.near = locate_pci(wanted.sysfs, map, gpu.pci.substr(0, gpu.pci.size() - 1) + "0");
    }
    if (found.empty() && !closed) return;
    machine.vendor = Vendor::amd;
    machine.gpus_known = true;
    if (wanted.links) read_xgmi(nodes, found, machine);
}

}  // namespace rankrun::placement
