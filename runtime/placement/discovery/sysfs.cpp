#include "discovery/sysfs.hpp"

#include <rankrun/placement/error.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <tuple>

namespace rankrun::placement {
namespace {

std::string sysfs_value(const std::string& path) {
    const std::string text = sysfs_text(path);
    return text.substr(0, text.find('\n'));
}

/// Returns the PCI path from the host bridge down to the device, such as "pci0000:00", "0000:00:01.0",
/// "0000:01:00.0".
std::vector<std::string> pci_chain(const std::string& device) {
    char resolved[PATH_MAX];
    if (!realpath(device.c_str(), resolved)) return {};
    const std::string path = resolved;
    std::vector<std::string> chain;
    for (size_t slash = path.find("/pci", path.rfind("/devices/")); slash != std::string::npos;) {
        const size_t next = path.find('/', slash + 1);
        chain.push_back(path.substr(slash + 1, next - slash - 1));
        slash = next;
    }
    return chain;
}

Locality locate_folder(const CpuMap& map, const std::string& device, std::vector<std::string> chain) {
    Locality near;
    try {
        near = map.locate(IdSet::parse(sysfs_value(device + "/local_cpulist")));
        // The CpuMap lacks the NUMA nodes outside the cgroup, but a GPU and a NIC may share such a node.
        if (near.numa.empty()) near.numa = IdSet::parse(sysfs_value(device + "/numa_node"));
    } catch (const PlacementError&) {
        near.numa = {};  // numa_node is -1 if the firmware does not report it
    }
    if (!chain.empty()) chain.pop_back();
    near.bridges = std::move(chain);
    return near;
}

Nic nic_at(const CpuMap& map, const std::string& device) {
    const std::vector<std::string> chain = pci_chain(device);
    return {"", chain.empty() ? "" : chain.back(), locate_folder(map, device, chain)};
}

bool is_link_up(const std::string& interface) {
    const std::string state = sysfs_value(interface + "/operstate");
    return state == "up" || (state == "unknown" && sysfs_value(interface + "/carrier") == "1");
}

/// A Slingshot NIC that is set up for the fabric has a locally administered unicast MAC address in place of
/// its factory's. libfabric ignores any other NIC, unless it is told to skip this check.
bool has_fabric_address(const std::string& interface) {
    const unsigned long first_byte = std::strtoul(sysfs_value(interface + "/address").c_str(), nullptr, 16);
    return (first_byte & 3) == 2 || std::getenv("CXIP_SKIP_AMA_CHECK") != nullptr;
}

/// Reads the state and the rate from the NIC's network interface, as libfabric does, so that no rank is bound
/// to a NIC which libfabric takes for down. The interface can have any name, and its number can differ.
Nic slingshot_nic(const CpuMap& map, const std::string& sysfs, const std::string& name) {
    const std::string device = sysfs + "/class/cxi/" + name + "/device";
    Nic nic = nic_at(map, device);
    nic.name = name;
    nic.active = false;
    const std::vector<std::string> interfaces = sysfs_entries(device + "/net");
    if (interfaces.empty()) return nic;
    const std::string interface = device + "/net/" + interfaces.front();
    nic.active = is_link_up(interface) && has_fabric_address(interface);
    nic.gbit = std::max(0.0, std::strtod(sysfs_value(interface + "/speed").c_str(), nullptr) / 1000);
    return nic;
}

}  // namespace

std::string sysfs_text(const std::string& path) {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return {};
    char text[8192];
    const ssize_t size = read(fd, text, sizeof text);
    close(fd);
    return {text, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::vector<std::string> sysfs_entries(const std::string& folder) {
    std::vector<std::string> names;
    const auto close = [](DIR* open) { closedir(open); };
    const std::unique_ptr<DIR, decltype(close)> listing(opendir(folder.c_str()), close);
    while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
        if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
    }
    return names;
}

Locality locate_pci(const std::string& sysfs, const CpuMap& map, const std::string& address) {
    const std::string device = sysfs + "/bus/pci/devices/" + address;
    return locate_folder(map, device, pci_chain(device));
}

std::vector<Nic> find_nics(const std::string& sysfs, const CpuMap& map) {
    std::vector<Nic> nics;
    for (const std::string& name : sysfs_entries(sysfs + "/class/infiniband")) {
        const std::string adapter = sysfs + "/class/infiniband/" + name;
        Nic nic = nic_at(map, adapter + "/device");
        for (const std::string& number : sysfs_entries(adapter + "/ports")) {
            const std::string port = adapter + "/ports/" + number;
            nic.name = name + ":" + number;
            nic.active = sysfs_value(port + "/state").starts_with("4:");
            nic.ethernet = sysfs_value(port + "/link_layer") == "Ethernet";
            nic.gbit = std::strtod(sysfs_value(port + "/rate").c_str(), nullptr);
            nics.push_back(nic);
        }
    }
    for (const std::string& name : sysfs_entries(sysfs + "/class/cxi"))
        nics.push_back(slingshot_nic(map, sysfs, name));
    std::sort(nics.begin(), nics.end(),
              [](const Nic& a, const Nic& b) { return std::tie(a.pci, a.name) < std::tie(b.pci, b.name); });
    return nics;
}

}  // namespace rankrun::placement
