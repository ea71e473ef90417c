// Answers the questions of questions.hpp. Every call to NVML is in this file, and any of them may block.
#include <rankrun/placement/nvml_helper.hpp>

#include "nvml/questions.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <thread>

namespace rankrun::placement {
namespace {

/// Formats a PCI address as sysfs does. NVML's own format has a longer domain and uses capitals.
nvml::Text address_of(const nvml::PciInfo& pci) {
    nvml::Text text{};
    std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.0", pci.domain, pci.bus, pci.device);
    return text;
}

nvml::Text text_of(const nvml::Call<nvml::Device, char*, unsigned>& call, nvml::Device device) {
    nvml::Text text{};
    return call(device, text.data(), nvml::text_size) == nvml::success ? text : nvml::Text{};
}

}  // namespace

class NvmlSession::State {
public:
    State() {
        // The library is never unloaded, because NVML starts threads that may outlive nvmlShutdown.
        void* const library = dlopen(nvml::library_name, RTLD_LAZY | RTLD_LOCAL);
        if (!library) return;
#define RANKRUN_NVML_RESOLVE(name, ...) \
    api_.name.function = reinterpret_cast<decltype(api_.name.function)>(dlsym(library, #name));
        RANKRUN_NVML_CALLS(RANKRUN_NVML_RESOLVE)
#undef RANKRUN_NVML_RESOLVE
        started_ = api_.nvmlInit_v2();
    }
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
        if (events_) api_.nvmlEventSetFree(events_);
        if (started_ == nvml::success) api_.nvmlShutdown();
    }

    void answer(nvml::ask::Start, nvml::ask::Start::Answer& answer) const {
        answer.result = started_ == nvml::success ? api_.nvmlDeviceGetCount_v2(&answer.gpus) : started_;
        answer.gpus = std::min(answer.gpus, nvml::most_gpus);
        if (answer.result == nvml::success)
            api_.nvmlSystemGetDriverVersion(answer.version.data(), nvml::text_size);
    }

    void answer(const nvml::ask::Number& question, std::optional<unsigned>& answer) const {
        nvml::Device device = nullptr;
        if (api_.nvmlDeviceGetHandleByUUID(question.uuid.data(), &device) != nvml::success) return;
        if (std::string_view(question.uuid.data()).starts_with("MIG-") &&
            api_.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device, &device) != nvml::success)
            return;
        if (unsigned number = 0; api_.nvmlDeviceGetIndex(device, &number) == nvml::success) answer = number;
    }

    void answer(nvml::ask::Identity question, nvml::ask::Identity::Answer& answer) {
        const OpenGpu& gpu = open(question.gpu);
        nvml::PciInfo pci{};
        answer.result = gpu.device ? api_.nvmlDeviceGetPciInfo_v3(gpu.device, &pci) : gpu.result;
        if (answer.result == nvml::success) answer.pci = address_of(pci);
        if (gpu.device && (answer.result == nvml::not_supported || answer.result == nvml::function_not_found))
            answer.result = nvml::success;
        if (answer.result != nvml::success) return;
        answer.uuid = text_of(api_.nvmlDeviceGetUUID, gpu.device);
        if (question.with_model) answer.model = text_of(api_.nvmlDeviceGetName, gpu.device);

        unsigned mode = 0, pending = 0, most = 0;
        answer.mig_enabled =
            api_.nvmlDeviceGetMigMode(gpu.device, &mode, &pending) == nvml::success && mode == nvml::enabled;
        if (answer.mig_enabled) api_.nvmlDeviceGetMaxMigDeviceCount(gpu.device, &most);
        for (unsigned number = 0; number < most && !answer.mig.full(); ++number) {
            nvml::Device instance = nullptr;
            if (api_.nvmlDeviceGetMigDeviceHandleByIndex(gpu.device, number, &instance) != nvml::success)
                continue;
            const nvml::Text uuid = text_of(api_.nvmlDeviceGetUUID, instance);
            if (uuid[0] != 0) answer.mig.add(uuid);
        }
    }

    void answer(nvml::ask::NearCpus question, nvml::ask::NearCpus::Answer& mask) {
        const nvml::Device device = open(question.gpu).device;
        if (!device || api_.nvmlDeviceGetCpuAffinity(device, mask.size(), mask.data()) != nvml::success)
            mask = {};
    }

    void answer(nvml::ask::Links question, nvml::ask::Links::Answer& answer) {
        const nvml::Device device = open(question.gpu).device;
        for (unsigned link = 0; device && link < nvml::max_links; ++link) {
            unsigned state = 0, kind = 0;
            const nvml::Result result = api_.nvmlDeviceGetNvLinkState(device, link, &state);
            if (result == nvml::invalid_argument || result == nvml::function_not_found) break;
            if (result != nvml::success || state != nvml::enabled) continue;
            if (answer.version == 0) api_.nvmlDeviceGetNvLinkVersion(device, link, &answer.version);
            nvml::PciInfo remote{};
            if (api_.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &kind) == nvml::success &&
                kind == nvml::link_to_switch) {
                ++answer.to_switches;
            } else if (api_.nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &remote) == nvml::success) {
                answer.peers.add(address_of(remote));
            }
        }
    }

    void answer(nvml::ask::PeerAccess question, std::optional<bool>& answer) {
        const nvml::Device device = open(question.gpu).device, peer = open(question.peer).device;
        unsigned status = 0;
        if (device && peer &&
            api_.nvmlDeviceGetP2PStatus(device, peer, nvml::p2p_read, &status) == nvml::success)
            answer = status == nvml::p2p_ok;
    }

    void answer(nvml::ask::Fabric question, std::optional<nvml::FabricInfo>& answer) {
        const OpenGpu& gpu = open(question.gpu);
        nvml::FabricInfo info{};
        while (gpu.device && api_.nvmlDeviceGetGpuFabricInfo(gpu.device, &info) == nvml::success) {
            answer = info;
            const bool is_joining =
                info.state == nvml::fabric_not_started || info.state == nvml::fabric_in_progress;
            if (!is_joining || Clock::now() - gpu.opened >= question.patience) return;
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
        }
    }

    void answer(nvml::ask::Health question, nvml::ask::Health::Answer& answer) {
        const OpenGpu& gpu = open(question.gpu);
        answer.opened = gpu.result;
        if (!gpu.device) return;
        nvml::FieldValue action{nvml::field_recovery_action};
        answer.action_result = api_.nvmlDeviceGetFieldValues(gpu.device, 1, &action);
        if (answer.action_result == nvml::success) answer.action_result = action.result;
        answer.action = action.type == nvml::value_unsigned ? action.value.narrow : action.value.wide;
        answer.ecc_result = api_.nvmlDeviceGetTotalEccErrors(gpu.device, nvml::ecc_uncorrected,
                                                             nvml::ecc_volatile, &answer.ecc_errors);
        unsigned corrected = 0, uncorrected = 0, pending = 0;
        answer.remap_result = api_.nvmlDeviceGetRemappedRows(gpu.device, &corrected, &uncorrected, &pending,
                                                             &answer.remap_failed);
    }

    void answer(nvml::ask::Subscribe question, bool& reports) {
        constexpr auto wanted = nvml::event_xid | nvml::event_double_bit_error | nvml::event_unavailable |
                                nvml::event_recovery_action;
        OpenGpu& gpu = open(question.gpu);
        if (!events_ && api_.nvmlEventSetCreate(&events_) != nvml::success) events_ = nullptr;
        if (events_ && gpu.device && !gpu.reports) {
            // Every fault comes with an Xid, also on drivers that lack the other events.
            unsigned long long supported = 0;
            gpu.reports =
                api_.nvmlDeviceGetSupportedEventTypes(gpu.device, &supported) == nvml::success &&
                (supported & nvml::event_xid) &&
                api_.nvmlDeviceRegisterEvents(gpu.device, supported & wanted, events_) == nvml::success;
        }
        reports = gpu.reports.value_or(false);
    }

    void answer(nvml::ask::Events, nvml::ask::Events::Answer& answer) const {
        nvml::Result result = nvml::not_supported;
        while (events_ && !answer.events.full()) {
            nvml::Event event{};
            result = api_.nvmlEventSetWait_v2(events_, &event, 0);
            if (result != nvml::success) break;
            const auto gpu = std::find_if(gpus_.begin(), gpus_.end(),
                                          [&](auto& each) { return each.second.device == event.device; });
            if (gpu == gpus_.end()) continue;
            answer.events.add({gpu->first,
                               event.type == nvml::event_xid ? std::optional(event.data) : std::nullopt,
                               event.gpu_instance != nvml::no_instance});
        }
        // Any other result, such as that of a lost GPU or of a flood, may hide events.
        if (result != nvml::timeout) return;
        for (const auto& [number, gpu] : gpus_) answer.reporting[number] = gpu.reports.value_or(false);
    }

    void answer(nvml::ask::Status question, nvml::ask::Status::Answer& answer) {
        const nvml::Device device = open(question.gpu).device;
        if (!device) return;
        if (nvml::Memory memory{}; api_.nvmlDeviceGetMemoryInfo(device, &memory) == nvml::success)
            answer.memory = memory;
        answer.utilization = utilization_of(device);
        if (unsigned degrees = 0;
            api_.nvmlDeviceGetTemperature(device, nvml::die_temperature, &degrees) == nvml::success)
            answer.temperature = degrees;
        if (api_.nvmlDeviceGetCurrentClocksThrottleReasons(device, &answer.throttle_reasons) != nvml::success)
            answer.throttle_reasons = 0;
    }

    void answer(nvml::ask::Use question, nvml::ask::Use::Answer& answer) {
        const nvml::Device device = open(question.gpu).device;
        if (!device) return;
        answer.utilization = utilization_of(device);
        auto& [items, size] = answer.processes;
        size = items.size();
        if (api_.nvmlDeviceGetComputeRunningProcesses_v3(device, &size, items.data()) != nvml::success)
            size = 0;
    }

private:
    using Clock = std::chrono::steady_clock;

    struct OpenGpu {
        nvml::Device device = nullptr;  ///< null unless `result` is a success
        nvml::Result result = nvml::success;
        Clock::time_point opened;
        std::optional<bool> reports;  ///< whether it sends events; empty until it has been asked to
    };

    OpenGpu& open(unsigned number) {
        OpenGpu& gpu = gpus_[number];
        if (gpu.device) return gpu;
        nvml::Device device = nullptr;
        gpu.result =
            started_ == nvml::success ? api_.nvmlDeviceGetHandleByIndex_v2(number, &device) : started_;
        if (gpu.result == nvml::success) gpu.device = device;
        gpu.opened = Clock::now();
        return gpu;
    }

    std::optional<unsigned> utilization_of(nvml::Device device) const {
        nvml::Utilization rates{};
        if (api_.nvmlDeviceGetUtilizationRates(device, &rates) != nvml::success) return std::nullopt;
        return rates.gpu;
    }

    nvml::Api api_;
    nvml::Result started_ = nvml::library_not_found;
    nvml::EventSet events_ = nullptr;
    std::map<unsigned, OpenGpu> gpus_;
};

NvmlSession::NvmlSession() = default;
NvmlSession::~NvmlSession() = default;

std::string NvmlSession::answer(std::string_view question) {
    const std::optional<nvml::Question> decoded = nvml::from_bytes<nvml::Question>(question);
    if (!decoded) return "";
    if (!state_) state_ = std::make_unique<State>();
    return std::visit(
        [this]<class Asked>(const Asked& asked) {
            typename Asked::Answer answer{};
            static_assert(sizeof answer <= longest_message);
            state_->answer(asked, answer);
            return nvml::to_bytes(answer);
        },
        *decoded);
}

}  // namespace rankrun::placement
