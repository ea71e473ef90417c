#include "nvml/driver.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>

namespace rankrun::placement::nvml {
namespace {

/// Formats a PCI address as sysfs does. NVML's own format has a longer domain and uses capitals.
std::string address_of(const PciInfo& pci) {
    char text[32];
    std::snprintf(text, sizeof text, "%04x:%02x:%02x.0", pci.domain, pci.bus, pci.device);
    return text;
}

std::string text_of(const Call<Device, char*, unsigned>& call, Device device) {
    char text[text_size + 1] = {};
    return call(device, text, text_size) == success ? text : "";
}

int gb_per_link(unsigned version) {
    return version == nvlink_1_0 ? 20 : version >= nvlink_5_0 ? 50 : 25;
}

/// Adds a GPU's direct links to its row of the matrix, and returns its bandwidth to NVSwitches.
int follow_links(const Api& api, Device device, const std::vector<Gpu>& gpus, std::vector<GpuLink>& row) {
    int to_switches = 0, speed = 0;
    for (unsigned link = 0; link < max_links; ++link) {
        unsigned state = 0, version = 0, kind = 0;
        const Result result = api.nvmlDeviceGetNvLinkState(device, link, &state);
        if (result == invalid_argument || result == function_not_found) break;
        if (result != success || state != enabled) continue;
        if (speed == 0) {
            api.nvmlDeviceGetNvLinkVersion(device, link, &version);
            speed = gb_per_link(version);
        }
        PciInfo remote{};
        if (api.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &kind) == success &&
            kind == link_to_switch) {
            to_switches += speed;
        } else if (api.nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &remote) == success) {
            for (const Gpu& peer : gpus) {
                if (peer.pci == address_of(remote)) row[peer.index].nvlink += speed;
            }
        }
    }
    return to_switches;
}

}  // namespace

std::string fault_text(Result result) {
    if (result == gpu_is_lost) return "it is lost (fallen off the bus)";
    if (result == reset_required) return "it needs a reset";
    return "it does not answer (NVML error " + std::to_string(result) + ")";
}

std::unique_ptr<Driver> Driver::open(std::string& problem) {
    // The library is never unloaded, because NVML starts threads that may outlive nvmlShutdown.
    void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) return nullptr;
    Api api;
#define RANKRUN_NVML_RESOLVE(name, ...) \
    api.name.function = reinterpret_cast<decltype(api.name.function)>(dlsym(library, #name));
    RANKRUN_NVML_CALLS(RANKRUN_NVML_RESOLVE)
#undef RANKRUN_NVML_RESOLVE

    Result result = api.nvmlInit_v2();
    // This is not an error: login nodes often have the library, or the CUDA Toolkit's stub of it, but no GPU.
    if (result == driver_not_loaded || result == library_not_found || result == gpu_not_found) return nullptr;
    std::unique_ptr<Driver> driver;
    unsigned count = 0;
    if (result == success) {
        driver = std::make_unique<Driver>(api);
        result = api.nvmlDeviceGetCount_v2(&count);
    }
    if (result != success) {
        problem = "the NVIDIA driver does not work (" +
                  (result == version_mismatch ? "its library and kernel module differ in version"
                                              : "NVML error " + std::to_string(result)) +
                  "), so GPUs are neither found nor checked; see what nvidia-smi says";
        return nullptr;
    }
    for (unsigned number = 0; number < count; ++number) {
        driver->slots_.push_back({number});
        // Skip a GPU that the process may not open, as CUDA does when it numbers them.
        const Result opened = driver->reopen(driver->count() - 1);
        if (opened == no_permission || opened == blocked_by_os) driver->slots_.pop_back();
    }
    return driver;
}

Result Driver::reopen(int gpu) {
    Slot& slot = slots_.at(gpu);
    Device device = nullptr;
    slot.opened = api.nvmlDeviceGetHandleByIndex_v2(slot.number, &device);
    if (slot.opened == success) slot.device = device;
    return slot.opened;
}

void Driver::let_go_of(const IdSet& gpus) {
    api.nvmlShutdown();
    api.nvmlInit_v2();
    for (int gpu = 0; gpu < count(); ++gpu) {
        slots_[gpu].device = nullptr;
        if (!gpus.contains(gpu)) reopen(gpu);
    }
}

std::string Driver::version() const {
    char text[text_size + 1] = {};
    return api.nvmlSystemGetDriverVersion(text, text_size) == success ? text : "";
}

Gpu Driver::describe(int index, bool with_model) const {
    const Slot& slot = slots_.at(index);
    Gpu gpu{index};
    PciInfo pci{};
    const Result result =
        slot.opened == success ? api.nvmlDeviceGetPciInfo_v3(slot.device, &pci) : slot.opened;
    if (result == success) {
        gpu.pci = address_of(pci);
    } else if (result != not_supported && result != function_not_found) {
        gpu.fault = fault_text(result);
        return gpu;
    }
    gpu.uuid = text_of(api.nvmlDeviceGetUUID, slot.device);
    if (with_model) gpu.model = text_of(api.nvmlDeviceGetName, slot.device);

    unsigned mode = 0, pending = 0, most = 0;
    gpu.mig_enabled = api.nvmlDeviceGetMigMode(slot.device, &mode, &pending) == success && mode == enabled;
    if (gpu.mig_enabled) api.nvmlDeviceGetMaxMigDeviceCount(slot.device, &most);
    for (unsigned number = 0; number < most; ++number) {
        Device instance = nullptr;
        if (api.nvmlDeviceGetMigDeviceHandleByIndex(slot.device, number, &instance) != success) continue;
        std::string uuid = text_of(api.nvmlDeviceGetUUID, instance);
        if (!uuid.empty()) gpu.mig.push_back(std::move(uuid));
    }
    return gpu;
}

IdSet Driver::near_cpus(int gpu) const {
    std::vector<unsigned long> mask(8192 / (8 * sizeof(unsigned long)));  // the kernel's largest NR_CPUS
    if (api.nvmlDeviceGetCpuAffinity(device(gpu), mask.size(), mask.data()) != success) return {};
    return IdSet::from_mask(std::move(mask));
}

std::vector<std::vector<GpuLink>> Driver::links(const std::vector<Gpu>& gpus) const {
    std::vector<std::vector<GpuLink>> matrix(gpus.size(), std::vector<GpuLink>(gpus.size()));
    std::vector<int> to_switches(gpus.size());
    for (const Gpu& gpu : gpus) {
        if (!gpu.fault.empty()) continue;
        const int a = gpu.index;
        to_switches[a] = follow_links(api, device(a), gpus, matrix[a]);
        for (int b = 0; b < a; ++b) {
            if (!gpus[b].fault.empty()) continue;
            GpuLink& link = matrix[a][b];
            link.nvlink += std::min(to_switches[a], to_switches[b]);
            unsigned status = 0;
            if (api.nvmlDeviceGetP2PStatus(device(a), device(b), p2p_read, &status) == success) {
                link.peer_access = status == p2p_ok;
            }
            matrix[b][a] = link;
        }
    }
    return matrix;
}

}  // namespace rankrun::placement::nvml
