// Reads a machine from an hwloc XML file.

#include <rankrun/placement/error.hpp>

#include "discovery/hwloc_topology.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <tuple>

namespace rankrun::placement {
namespace {

constexpr size_t largest_xml_file = size_t{64} << 20;
constexpr unsigned nvidia_vendor = 0x10de, amd_vendor = 0x1002;
constexpr unsigned display_class = 0x03, accelerator_class = 0x12, vga_class = 0x0300,
                   ethernet_class = 0x0200;

PlacementError bad_topology(const std::string& path, const std::string& cause,
                            const std::string& way_out = "write one with: lstopo --whole-io --of xml FILE") {
    return PlacementError("the topology file " + path + " " + cause + "; " + way_out);
}

std::string read_xml(const std::string& path) {
    const auto close = [](FILE* open) { std::fclose(open); };
    const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
    std::string text;
    char block[65536];
    while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
        text.append(block, std::fread(block, 1, sizeof block, file.get()));
        if (text.size() > largest_xml_file) throw bad_topology(path, "is too large to be hwloc XML");
    }
    if (!file || std::ferror(file.get())) {
        throw bad_topology(path, std::string("cannot be read: ") + std::strerror(errno), "check the path");
    }
    return text;
}

/// Strips XML comments. Without its libxml plugin, hwloc uses a built-in parser that accepts neither comments
/// nor blank lines.
std::string without_comments(const std::string& text) {
    std::string kept;
    for (size_t at = 0; at < text.size();) {
        const size_t start = text.find("<!--", at);
        kept.append(text, at, start - at);
        const size_t end = text.find("-->", start);
        at = end == std::string::npos ? end : text.find_first_not_of(" \t\r\n", end + 3);
    }
    return kept;
}

/// Rejects an object that has a cpuset or nodeset without the matching complete_* attribute, as can happen in
/// a hand-written file. hwloc would crash on it.
void require_complete_sets(const std::string& path, std::string_view text) {
    for (size_t at = text.find("<object"); at != std::string::npos; at = text.find("<object", at + 1)) {
        const std::string_view tag = text.substr(at, text.find('>', at) - at);
        for (const std::string set : {"cpuset", "nodeset"}) {
            if (tag.find(" " + set + "=") != tag.npos && tag.find("complete_" + set + "=") == tag.npos) {
                throw bad_topology(path, "has an object with no complete_" + set);
            }
        }
    }
}

Topology load_xml(const std::string& path) {
    const std::string text = without_comments(read_xml(path));
    if (text.find_first_not_of(" \t\r\n") == std::string::npos) throw bad_topology(path, "is empty");
    const size_t root = text.find("<topology");
    if (root == std::string::npos) throw bad_topology(path, "is not hwloc XML");
    if (text.find("</topology>", root) == std::string::npos) {
        throw bad_topology(path, "is truncated", "copy it again");
    }
    if (text.find("<topology version=\"2.") == root) require_complete_sets(path, text);

    Topology topology = new_topology();
    hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_ALL);
    if (text.find("<object", root) != std::string::npos &&
        hwloc_topology_set_xmlbuffer(topology.get(), text.c_str(), static_cast<int>(text.size() + 1)) == 0 &&
        hwloc_topology_load(topology.get()) == 0) {
        return topology;
    }
    unsigned major = 0, minor = 0;
    if (std::sscanf(text.c_str() + root, "<topology version=\"%4u.%4u", &major, &minor) == 2 &&
        major > hwloc_get_api_version() >> 16) {
        throw bad_topology(path,
                           "is in XML format " + std::to_string(major) + "." + std::to_string(minor) +
                               ", newer than this hwloc reads",
                           "write it with: lstopo --whole-io --export-xml-flags v2 --of xml FILE");
    }
    throw bad_topology(path, "is not valid hwloc XML");
}

std::string info_of(hwloc_obj_t object, const std::string& name) {
    const char* value = hwloc_obj_get_info_by_name(object, name.c_str());
    return value ? value : "";
}

std::string pci_address(hwloc_obj_t device) {
    const auto& pci = device->attr->pcidev;
    char text[32];
    std::snprintf(text, sizeof text, "%04x:%02x:%02x.%x", pci.domain, pci.bus, pci.dev, pci.func);
    return text;
}

Locality locate_device(const CpuMap& map, hwloc_obj_t device) {
    std::vector<std::string> bridges;
    hwloc_obj_t above = device->parent;
    for (; !above->cpuset; above = above->parent) {
        if (above->type == HWLOC_OBJ_BRIDGE)
            bridges.insert(bridges.begin(), std::to_string(above->logical_index));
    }
    // If all CPUs near the device are disallowed, use the complete set, so that a rank on it is still
    // reported as remote.
    Locality near =
        map.locate(to_id_set(hwloc_bitmap_iszero(above->cpuset) ? above->complete_cpuset : above->cpuset));
    near.bridges = std::move(bridges);
    return near;
}

std::vector<hwloc_obj_t> devices_in_pci_order(hwloc_topology_t topology) {
    std::vector<hwloc_obj_t> devices;
    for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_pcidev(topology, device));) {
        devices.push_back(device);
    }
    std::stable_sort(devices.begin(), devices.end(), [](hwloc_obj_t a, hwloc_obj_t b) {
        const auto &x = a->attr->pcidev, &y = b->attr->pcidev;
        return std::tie(x.domain, x.bus, x.dev, x.func) < std::tie(y.domain, y.bus, y.dev, y.func);
    });
    return devices;
}

bool is_gpu_of(Vendor vendor, hwloc_obj_t device) {
    const auto& pci = device->attr->pcidev;
    // Check the class too: NVSwitches and a GPU's audio function have the same vendor id.
    if (vendor == Vendor::nvidia) return pci.vendor_id == nvidia_vendor && pci.class_id >> 8 == display_class;
    if (pci.vendor_id != amd_vendor) return false;
    if (pci.class_id != vga_class)
        return pci.class_id >> 8 == display_class || pci.class_id >> 8 == accelerator_class;
    // A server's VGA console may be an old AMD chip that cannot compute, so require a compute device on it.
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
        const std::string_view name = child->name ? child->name : "";
        if (name.starts_with("rsmi") || name.starts_with("opencl")) return true;
    }
    return false;
}

void read_gpus(const CpuMap& map, const std::vector<hwloc_obj_t>& devices, Machine& machine) {
    // Model names by PCI device id. A file may name only some of its GPUs, and identical GPUs must still get
    // the same model.
    std::map<unsigned, std::string> models;
    for (hwloc_obj_t device : devices) {
        Gpu gpu{static_cast<int>(machine.gpus.size()), pci_address(device)};
        gpu.near = locate_device(map, device);
        std::string& model = models[device->attr->pcidev.device_id];
        for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
            if (gpu.uuid.empty()) gpu.uuid = info_of(child, "NVIDIAUUID");
            if (const std::string id = info_of(child, "AMDUUID"); !id.empty()) gpu.uuid = "GPU-" + id;
            if (model.empty()) model = info_of(child, "GPUModel");
        }
        machine.gpus.push_back(std::move(gpu));
    }
    for (Gpu& gpu : machine.gpus) {
        const unsigned id = devices[gpu.index]->attr->pcidev.device_id;
        char by_id[32];
        std::snprintf(by_id, sizeof by_id, "%04x:%04x", devices[gpu.index]->attr->pcidev.vendor_id, id);
        if (models[id].empty()) models[id] = info_of(devices[gpu.index], "PCIDevice");
        gpu.model = models[id].empty() ? by_id : models[id];
    }
}

/// Returns the name of a Slingshot NIC, or an empty string for any other device. An older hwloc records only
/// the NIC's network interface, from which the cxi device's number cannot be told.
std::string slingshot_name(hwloc_obj_t device) {
    constexpr std::pair<unsigned, unsigned> models[] = {{0x17db, 0x0501}, {0x1590, 0x0371}, {0x1590, 0x0372}};
    const std::pair<unsigned, unsigned> model{device->attr->pcidev.vendor_id, device->attr->pcidev.device_id};
    if (std::find(std::begin(models), std::end(models), model) == std::end(models)) return "";
    std::string name;
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
        if (child->type != HWLOC_OBJ_OS_DEVICE || !child->name) continue;
        if (name.empty() || std::string_view(child->name).starts_with("cxi")) name = child->name;
    }
    return name;
}

void read_ports(const CpuMap& map, hwloc_obj_t device, std::vector<Nic>& nics) {
    Nic nic{"", pci_address(device), locate_device(map, device)};
    nic.ethernet = device->attr->pcidev.class_id == ethernet_class;
    nic.gbit = device->attr->pcidev.linkspeed * 8.0;
    const size_t before = nics.size();
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
        if (child->type != HWLOC_OBJ_OS_DEVICE || !child->name) continue;
        if (child->attr->osdev.type != HWLOC_OBJ_OSDEV_OPENFABRICS) continue;
        for (int port = 1;; ++port) {
            const std::string state = info_of(child, "Port" + std::to_string(port) + "State");
            if (state.empty() && port > 1) break;
            nic.name = std::string(child->name) + ":" + std::to_string(port);
            nic.active = state.empty() || state == "4";  // some files list no port states
            nics.push_back(nic);
        }
    }
    if (nics.size() > before) return;
    nic.name = slingshot_name(device);
    nic.ethernet = false;
    if (!nic.name.empty()) nics.push_back(nic);
}

void read_links(hwloc_topology_t topology, const std::vector<hwloc_obj_t>& gpus, Machine& machine) {
    unsigned count = 1;
    hwloc_distances_s* matrix = nullptr;
    const char* name = machine.vendor == Vendor::amd ? "XGMIBandwidth" : "NVLinkBandwidth";
    if (hwloc_distances_get_by_name(topology, name, &count, &matrix, 0) != 0 || count == 0) return;
    const size_t size = matrix->nbobjs;
    const auto gb_per_s = [&](size_t from, size_t to) {
        return static_cast<int>(std::min<hwloc_uint64_t>(matrix->values[from * size + to] / 1000, 10000));
    };
    std::map<size_t, size_t> rows;  // for each GPU, its row in the matrix
    std::vector<size_t> switches;
    for (size_t row = 0; row < size; ++row) {
        hwloc_obj_t object = matrix->objs[row];
        if (object && object->type == HWLOC_OBJ_OS_DEVICE) object = object->parent;
        const size_t gpu = std::find(gpus.begin(), gpus.end(), object) - gpus.begin();
        if (gpu < gpus.size()) {
            rows[gpu] = row;
        } else if (object && object->type == HWLOC_OBJ_PCI_DEVICE) {
            switches.push_back(row);
        }
    }
    const auto to_switches = [&](size_t row) {
        int total = 0;
        for (size_t column : switches) total += gb_per_s(row, column);
        return total;
    };
    machine.links.assign(gpus.size(), std::vector<GpuLink>(gpus.size()));
    for (const auto& [a, row] : rows) {
        for (const auto& [b, column] : rows) {
            if (a == b) continue;
            machine.links[a][b].nvlink =
                gb_per_s(row, column) + std::min(to_switches(row), to_switches(column));
        }
    }
    hwloc_distances_release(topology, matrix);
}

}  // namespace

Machine load_machine(const std::string& xml_file) {
    const Topology topology = load_xml(xml_file);
    const CpuMap map(topology.get());
    Machine machine = read_cpus(topology.get(), map);
    machine.gpus_known = true;
    const std::vector<hwloc_obj_t> devices = devices_in_pci_order(topology.get());
    for (hwloc_obj_t device : devices) read_ports(map, device, machine.nics);
    for (const Vendor vendor : {Vendor::nvidia, Vendor::amd}) {
        std::vector<hwloc_obj_t> gpus = devices;
        std::erase_if(gpus, [&](hwloc_obj_t device) { return !is_gpu_of(vendor, device); });
        if (gpus.empty()) continue;
        machine.vendor = vendor;
        read_gpus(map, gpus, machine);
        read_links(topology.get(), gpus, machine);
        break;
    }
    return machine;
}

}  // namespace rankrun::placement
