// A stand-in for libnvidia-ml.so.1. Every call reads the file that FAKE_NVML names, so that a test can change
// the GPUs under a running job, and adds its own name to the file that FAKE_NVML_LOG names. Lines:
//
//   gpu KEY=VALUE...   the next GPU
//   xid GPU NUMBER [I] an event, in the MIG instance I if given, for those who registered before it was added
//   init ERROR         nvmlInit fails
//   stuck              every call blocks for ever
//   thread             nvmlInit starts a thread that blocks no signal
//
// Keys: uuid, pci, name ('_' for a space); cpus, mig and nvlink (lists; a link leads to a GPU's index, or to
// "switch"); users (a list of pids, which hold 1 GiB each); busy (percent); throttle (NVML's bits); ecc,
// recovery, remap_failed; error (what every call on it returns); no_p2p; bare (it supports nothing optional);
// and device (a file: as under Slurm's device cgroup, the GPU is hidden from a process that may not open
// that, and the others are numbered from 0). Further keys: hang and crash (the call that does so, or "all");
// fabric (NVML's state), fabric_error and clique (a list gives one for each of Slurm's nodes); and quiet (its
// events go missing).
//
// As with the real driver, a GPU sends an event when its ECC count, its recovery action, its row remapping or
// its availability changes. FAKE_NVML_LOG also gets "open:N" when GPU N is opened.

#include "nvml/api.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

using namespace rankrun::placement::nvml;

/// For each registered GPU, how many events had been sent by then.
struct rankrun::placement::nvml::EventSetHandle {
    std::map<size_t, size_t> since;
    std::map<size_t, std::map<std::string, std::string>> reported;  ///< each GPU as of its last event
    size_t next = 0;
};

namespace {

constexpr Result uninitialized = 1;
constexpr size_t instances_per_gpu = 7;
constexpr auto known_events = event_xid | event_double_bit_error | event_unavailable | event_recovery_action;
int sessions = 0;
unsigned long open_gpus = 0;

struct FakeGpu : std::map<std::string, std::string> {
    unsigned number(const char* key) const { return contains(key) ? std::stoul(at(key)) : 0; }
    std::vector<std::string> list(const char* key) const {
        std::vector<std::string> items;
        std::istringstream text(contains(key) ? at(key) : "");
        for (std::string item; std::getline(text, item, ',');) items.push_back(item);
        return items;
    }
};

bool is_forbidden(const std::string& device) {
    const int fd = open(device.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd >= 0) close(fd);
    return fd < 0 && errno != ENXIO;  // ENXIO: it may be opened, but has no driver
}

void log_call(const std::string& call) {
    if (const char* log = std::getenv("FAKE_NVML_LOG")) std::ofstream(log, std::ios::app) << call << '\n';
}

[[noreturn]] void block() {
    log_call("blocked");
    for (;;) pause();
}

struct World {
    Result init = driver_not_loaded;
    bool starts_thread = false;
    std::vector<FakeGpu> gpus;
    std::vector<std::tuple<size_t, unsigned, unsigned>> xids;

    explicit World(const char* call) {
        log_call(call);
        const char* path = std::getenv("FAKE_NVML");
        std::ifstream file(path ? path : "");
        if (file) init = success;
        for (std::string line, word; std::getline(file, line);) {
            std::istringstream words(line);
            if (!(words >> word)) continue;
            if (word == "init") words >> init;
            if (word == "stuck") block();
            starts_thread |= word == "thread";
            if (word == "xid") {
                auto& [gpu, number, instance] = xids.emplace_back();
                if (!(words >> gpu >> number >> instance)) instance = no_instance;
            }
            if (word != "gpu") continue;
            FakeGpu& gpu = gpus.emplace_back();
            while (words >> word) gpu[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
            if (gpu.contains("device") && is_forbidden(gpu["device"])) gpus.pop_back();
        }
    }
};

// A handle is a number: the GPU's, then 0 for the whole of it or a MIG instance's from 1.
Device handle(size_t gpu, size_t instance = 0) {
    return reinterpret_cast<Device>((gpu + 1) << 8 | instance);
}
size_t gpu_of(Device device) {
    return (reinterpret_cast<size_t>(device) >> 8) - 1;
}
size_t instance_of(Device device) {
    return reinterpret_cast<size_t>(device) & 0xff;
}

enum Support { always, optional };

template <class Answer>
Result ask(const char* call, Device device, Support support, Answer answer) {
    const World world(call);
    if (sessions == 0) return uninitialized;
    if (gpu_of(device) >= world.gpus.size()) return invalid_argument;
    const FakeGpu& gpu = world.gpus[gpu_of(device)];
    const auto names_call = [&](const char* key) {
        return gpu.contains(key) && (gpu.at(key) == "all" || gpu.at(key) == call);
    };
    if (names_call("hang")) block();
    if (names_call("crash")) std::abort();
    if (gpu.contains("error")) return gpu.number("error");
    if (support == optional && gpu.contains("bare")) return not_supported;
    return answer(gpu, world);
}
#define ANSWER(support, ...) \
    return ask(__func__, device, support, [&](const FakeGpu& gpu, const World& world) -> Result __VA_ARGS__)

template <class T, class Value>
Result give(T* out, Value value) {
    *out = value;
    return success;
}

Result give_text(char* out, unsigned size, std::string text) {
    std::replace(text.begin(), text.end(), '_', ' ');
    std::snprintf(out, size, "%s", text.c_str());
    return success;
}

Result give_pci(PciInfo* out, const FakeGpu& gpu) {
    std::sscanf(gpu.at("pci").c_str(), "%x:%x:%x", &out->domain, &out->bus, &out->device);
    std::snprintf(out->bus_id, sizeof out->bus_id, "%08X:%02X:%02X.0", out->domain, out->bus, out->device);
    return success;
}

}  // namespace

extern "C" {

// A definition below that differs from the project's declaration does not compile.
#define DECLARE(name, ...) Result name(__VA_ARGS__);
RANKRUN_NVML_CALLS(DECLARE)

Result nvmlInit_v2() {
    const World world(__func__);
    sessions += world.init == success;
    if (world.starts_thread) {
        std::thread([] {
            sigset_t none;
            sigemptyset(&none);
            pthread_sigmask(SIG_SETMASK, &none, nullptr);
            for (;;) pause();
        }).detach();
    }
    return world.init;
}

Result nvmlSystemGetDriverVersion(char* text, unsigned size) {
    std::snprintf(text, size, "570.00.01");
    return success;
}

Result nvmlShutdown() {
    const World world(__func__);
    if (sessions == 1) open_gpus = 0;
    return sessions == 0 ? uninitialized : give(&sessions, sessions - 1);
}

Result nvmlDeviceGetCount_v2(unsigned* count) {
    return give(count, World(__func__).gpus.size());
}

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* out) {
    const Device device = handle(index);
    open_gpus |= 1UL << index % 64;
    log_call("open:" + std::to_string(index));
    ANSWER(always, { return give(out, device); });
}

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* out) {
    const World world(__func__);
    for (size_t gpu = 0; gpu < world.gpus.size(); ++gpu) {
        std::vector<std::string> uuids = world.gpus[gpu].list("mig");
        uuids.insert(uuids.begin(), world.gpus[gpu].at("uuid"));
        const auto found = std::find(uuids.begin(), uuids.end(), uuid);
        if (found == uuids.end()) continue;
        const Result opened = nvmlDeviceGetHandleByIndex_v2(gpu, out);
        return opened == success ? give(out, handle(gpu, found - uuids.begin())) : opened;
    }
    return not_found;
}

Result nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device device, Device* out) {
    ANSWER(optional, { return instance_of(device) ? give(out, handle(gpu_of(device))) : invalid_argument; });
}

Result nvmlDeviceGetIndex(Device device, unsigned* index) {
    ANSWER(always, { return give(index, instance_of(device) ? instance_of(device) - 1 : gpu_of(device)); });
}

Result nvmlDeviceGetGpuFabricInfo(Device device, FabricInfo* info) {
    ANSWER(optional, {
        info->cluster[15] = gpu.contains("clique");
        info->status = gpu.number("fabric_error");
        const std::vector<std::string> cliques = gpu.list("clique");
        const char* const node = std::getenv("SLURM_NODEID");
        if (!cliques.empty())
            info->clique = std::stoul(cliques[node ? std::stoul(node) % cliques.size() : 0]);
        return give(&info->state, gpu.number("fabric"));
    });
}

/// No part of NVML: a bit for each GPU that this process has open, and so keeps from being reset.
unsigned long stand_in_open_gpus() {
    return open_gpus;
}

Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo* pci) {
    ANSWER(always, { return give_pci(pci, gpu); });
}

Result nvmlDeviceGetUUID(Device device, char* uuid, unsigned size) {
    const size_t instance = instance_of(device);
    ANSWER(always,
           { return give_text(uuid, size, instance ? gpu.list("mig").at(instance - 1) : gpu.at("uuid")); });
}

Result nvmlDeviceGetName(Device device, char* name, unsigned size) {
    ANSWER(optional, { return give_text(name, size, gpu.at("name")); });
}

Result nvmlDeviceGetCpuAffinity(Device device, unsigned words, unsigned long* mask) {
    ANSWER(optional, {
        if (!gpu.contains("cpus")) return not_supported;
        for (const std::string& cpu : gpu.list("cpus")) {
            if (std::stoul(cpu) / 64 < words) mask[std::stoul(cpu) / 64] |= 1UL << std::stoul(cpu) % 64;
        }
        return success;
    });
}

Result nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
    ANSWER(optional, { return give(current, *pending = gpu.contains("mig")); });
}

Result nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned* count) {
    ANSWER(optional, { return give(count, instances_per_gpu); });
}

Result nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* out) {
    ANSWER(optional, {
        return index < gpu.list("mig").size() ? give(out, handle(gpu_of(device), index + 1)) : not_found;
    });
}

Result nvmlDeviceGetNvLinkState(Device device, unsigned link, unsigned* state) {
    ANSWER(optional, { return link < gpu.list("nvlink").size() ? give(state, enabled) : invalid_argument; });
}

Result nvmlDeviceGetNvLinkVersion(Device device, unsigned, unsigned* version) {
    ANSWER(optional, { return give(version, 4); });
}

Result nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, unsigned* type) {
    ANSWER(optional, { return give(type, gpu.list("nvlink").at(link) == "switch" ? link_to_switch : 0); });
}

Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* pci) {
    ANSWER(optional, { return give_pci(pci, world.gpus.at(std::stoul(gpu.list("nvlink").at(link)))); });
}

Result nvmlDeviceGetP2PStatus(Device device, Device peer, unsigned, unsigned* status) {
    ANSWER(optional, {
        return give(status, gpu.contains("no_p2p") || world.gpus.at(gpu_of(peer)).contains("no_p2p"));
    });
}

Result nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
    ANSWER(optional, { return give(memory, Memory{16ULL << 30, 15ULL << 30, 1ULL << 30}); });
}

Result nvmlDeviceGetUtilizationRates(Device device, Utilization* use) {
    ANSWER(optional, { return give(use, Utilization{gpu.contains("busy") ? gpu.number("busy") : 12U, 3}); });
}

Result nvmlDeviceGetCurrentClocksThrottleReasons(Device device, unsigned long long* reasons) {
    ANSWER(optional, { return give(reasons, gpu.number("throttle")); });
}

Result nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, ProcessInfo* users) {
    ANSWER(optional, {
        for (const std::string& pid : gpu.list("users")) *users++ = {unsigned(std::stoul(pid)), 1ULL << 30};
        return give(count, gpu.list("users").size());
    });
}

Result nvmlDeviceGetTemperature(Device device, unsigned, unsigned* degrees) {
    ANSWER(optional, { return give(degrees, 41); });
}

Result nvmlDeviceGetFieldValues(Device device, int count, FieldValue* fields) {
    ANSWER(always, {
        for (FieldValue* field = fields; field < fields + count; ++field) {
            field->result =
                field->field == field_recovery_action && !gpu.contains("bare") ? success : not_supported;
            field->type = value_unsigned;
            field->value.wide = ~0ULL;  // the rest of the union means nothing
            field->value.narrow = gpu.number("recovery");
        }
        return success;
    });
}

Result nvmlDeviceGetTotalEccErrors(Device device, unsigned type, unsigned counter,
                                   unsigned long long* count) {
    ANSWER(optional, {
        return type == ecc_uncorrected && counter == ecc_volatile ? give(count, gpu.number("ecc"))
                                                                  : not_supported;
    });
}

Result nvmlDeviceGetRemappedRows(Device device, unsigned*, unsigned*, unsigned*, unsigned* failed) {
    ANSWER(optional, { return give(failed, gpu.number("remap_failed")); });
}

Result nvmlDeviceGetSupportedEventTypes(Device device, unsigned long long* types) {
    ANSWER(always, { return give(types, gpu.contains("bare") ? 0 : known_events); });
}

Result nvmlDeviceRegisterEvents(Device device, unsigned long long types, EventSet set) {
    ANSWER(optional, {
        if (types != known_events) return not_supported;
        set->reported.try_emplace(gpu_of(device), gpu);
        set->since.try_emplace(gpu_of(device), world.xids.size());
        return success;
    });
}

Result nvmlEventSetCreate(EventSet* set) {
    const World world(__func__);
    return give(set, new EventSetHandle);
}

Result nvmlEventSetWait_v2(EventSet set, Event* event, unsigned milliseconds) {
    const World world(__func__);
    if (milliseconds != 0) std::abort();  // the launcher's loop must never wait here
    while (set->next < world.xids.size()) {
        const auto [gpu, number, instance] = world.xids[set->next++];
        if (set->since.contains(gpu) && set->next > set->since[gpu]) {
            return give(event, Event{handle(gpu), event_xid, number, instance, no_instance});
        }
    }
    const std::map<std::string, Event> announced{{"ecc", {.type = event_double_bit_error}},
                                                 {"recovery", {.type = event_recovery_action}},
                                                 {"error", {.type = event_unavailable}},
                                                 {"remap_failed", {.type = event_xid, .data = 154}}};
    for (auto& [number, reported] : set->reported) {
        FakeGpu gpu = world.gpus.at(number);
        for (const auto& [key, kind] : announced) {
            if (!gpu.contains("quiet") && std::exchange(reported[key], gpu[key]) != gpu[key])
                return give(event, Event{handle(number), kind.type, kind.data, no_instance, no_instance});
        }
    }
    return timeout;
}

Result nvmlEventSetFree(EventSet set) {
    const World world(__func__);
    delete set;
    return success;
}
}
