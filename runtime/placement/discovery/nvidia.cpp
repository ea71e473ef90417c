// An index in CUDA_VISIBLE_DEVICES is NVML's number for that GPU, unless some GPUs are forbidden to this
// process or the GPUs are of different models. Both can be seen in /dev and sysfs, without opening a GPU. In
// those cases, and for a list that only all the UUIDs can decide, every GPU is opened.
#include "discovery/nvidia.hpp"

#include "discovery/sysfs.hpp"
#include "plan/gpu_lists.hpp"

#include <unistd.h>

#include <set>

namespace rankrun::placement {
namespace {

/// Returns how many different models of GPU sysfs shows, or 0 if it shows none, as in some sandboxes.
size_t count_models(const std::string& sysfs) {
    const std::string folder = sysfs + "/bus/pci/drivers/nvidia/";
    std::set<std::string> models;
    for (const std::string& name : sysfs_entries(folder))
        models.insert(sysfs_text(folder + name + "/device"));
    models.erase("");
    return models.size();
}

/// Returns nothing if every GPU must be opened.
std::optional<IdSet> gpus_to_open(const Discovery& wanted, nvml::Driver& driver) {
    constexpr size_t whole_uuid = 40;
    const Request request = wanted.request ? wanted.request(driver.count()) : Request();
    if (!request.visible_devices) return std::nullopt;
    if (count_allowed_devices(wanted.devices, "nvidia").value_or(driver.count()) < driver.count())
        return std::nullopt;
    // If the models are unknown, the ranks get the inherited indices in the inherited order, which is right
    // for any models. But -g counts as nvidia-smi does, and so cannot be checked against them.
    if (wanted.models && request.device_order != "PCI_BUS_ID") {
        const size_t models = count_models(wanted.sysfs);
        if (models > 1 || (models == 0 && request.gpu_list)) return std::nullopt;
    }
    IdSet gpus;
    for (const GpuName& name : parse_visible_devices(*request.visible_devices).names) {
        const std::optional<int> gpu =
            name.index || name.text.size() != whole_uuid ? name.index : driver.find(name.text);
        if (!gpu) return std::nullopt;
        gpus.insert(*gpu);
    }
    return gpus;
}

/// Returns false if one of the GPUs is forbidden, so that the indices mean other GPUs than NVML's numbers.
bool read_only(Host::State& host, const IdSet& gpus) {
    for (int gpu = 0; gpu < host.driver->count(); ++gpu) {
        host.machine.gpus[gpu] = {.index = gpu, .unopened = true};
        if (gpus.contains(gpu) && !read_nvidia_gpu(host, gpu)) return false;
    }
    return true;
}

/// Skips the GPUs that this process may not open, as CUDA does when it numbers them.
void read_all(Host::State& host) {
    for (int gpu = 0; gpu < host.driver->count();) {
        if (read_nvidia_gpu(host, gpu)) {
            ++gpu;
        } else {
            host.driver->skip(gpu);
        }
    }
    host.machine.gpus.resize(host.driver->count());
}

}  // namespace

std::optional<int> count_allowed_devices(const std::string& folder, std::string_view prefix) {
    std::optional<int> allowed;
    for (const std::string& name : sysfs_entries(folder)) {
        if (!name.starts_with(prefix) || name.size() == prefix.size() ||
            name.find_first_not_of("0123456789", prefix.size()) != std::string::npos)
            continue;
        // access() obeys a device cgroup too.
        allowed = allowed.value_or(0) +
                  (access(std::string(folder).append("/").append(name).c_str(), R_OK) == 0 ? 1 : 0);
    }
    return allowed;
}

bool read_nvidia_gpu(Host::State& host, int index) {
    std::optional<Gpu> gpu = host.driver->describe(index, host.wanted.models);
    if (!gpu) return false;
    if (!gpu->pci.empty()) gpu->near = locate_pci(host.wanted.sysfs, host.map, gpu->pci);
    if (gpu->near.cpus.empty() && gpu->fault.empty()) {
        // Sandboxes such as gVisor and WSL show no PCI devices in sysfs, so ask the driver instead.
        std::vector<std::string> bridges = std::move(gpu->near.bridges);
        gpu->near = host.map.locate(host.driver->near_cpus(index));
        gpu->near.bridges = std::move(bridges);
    }
    host.machine.gpus[index] = std::move(*gpu);
    return true;
}

void find_nvidia_gpus(Host::State& host) {
    Machine& machine = host.machine;
    machine.gpus_known = true;
    machine.gpus.resize(host.driver->count());
    const std::optional<IdSet> chosen = gpus_to_open(host.wanted, *host.driver);
    if (!chosen || !read_only(host, *chosen)) read_all(host);
    // By now all the GPUs are open, and join their fabric at the same time.
    for (Gpu& gpu : machine.gpus) {
        if (host.wanted.fabric && !gpu.unopened && gpu.fault.empty() && !gpu.mig_enabled)
            gpu.fabric = host.driver->fabric(gpu.index);
    }
    if (host.wanted.links) machine.links = host.driver->links(machine.gpus);
    for (Gpu& gpu : machine.gpus) {
        if (gpu.fault.empty()) gpu.fault = host.driver->silence(gpu.index);
    }
}

}  // namespace rankrun::placement
