#include "nvml/driver.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>

namespace rankrun::placement::nvml {
namespace {

class InThisProcess : public NvmlHelper {
public:
    Reply ask(std::string_view question) override { return {session_->answer(question)}; }
    void close() override { session_.emplace(); }
    std::chrono::milliseconds limit() const override { return std::chrono::seconds(20); }

private:
    std::optional<NvmlSession> session_{std::in_place};
};

/// Searches for the library without loading it. With RTLD_NOLOAD, only a search that fails sets an error.
bool has_library() {
    dlerror();
    return dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD) != nullptr || dlerror() == nullptr;
}

int gb_per_link(unsigned version) {
    return version == nvlink_1_0 ? 20 : version >= nvlink_5_0 ? 50 : 25;
}

/// Formats a clique as Kubernetes' label and NCCL's log do: the cluster's UUID, a dot, and the clique's
/// number. A fabric within one node has a UUID of zeros.
std::string clique_of(const FabricInfo& info) {
    if (std::all_of(std::begin(info.cluster), std::end(info.cluster), [](auto byte) { return byte == 0; }))
        return "";
    std::string text;
    for (size_t i = 0; i < sizeof info.cluster; ++i) {
        char digits[3];
        std::snprintf(digits, sizeof digits, "%02x", info.cluster[i]);
        text.append(i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "").append(digits);
    }
    return text + '.' + std::to_string(info.clique);
}

}  // namespace

std::string fault_text(Result result) {
    if (result == gpu_is_lost) return "it is lost (fallen off the bus)";
    if (result == reset_required) return "it needs a reset";
    return "it does not answer (NVML error " + std::to_string(result) + ")";
}

std::unique_ptr<Driver> Driver::open(std::shared_ptr<NvmlHelper> helper, std::string& problem) {
    if (!has_library()) return nullptr;
    auto driver = std::make_unique<Driver>(helper ? std::move(helper) : std::make_shared<InThisProcess>());
    std::string cause;
    if (const auto start = driver->ask(ask::Start(), cause)) {
        if (start->result == success) {
            for (unsigned number = 0; number < start->gpus; ++number) driver->slots_.push_back({number});
            driver->version_ = start->version.data();
            return driver;
        }
        driver->close();
        // This is not an error: login nodes often have the library, or the CUDA Toolkit's stub of it, but no
        // GPU.
        if (start->result == driver_not_loaded || start->result == library_not_found ||
            start->result == gpu_not_found)
            return nullptr;
        cause = start->result == version_mismatch ? "its library and kernel module differ in version"
                                                  : "NVML error " + std::to_string(start->result);
    }
    problem = "the NVIDIA driver does not work (" + cause +
              "), so GPUs are neither found nor checked; see what nvidia-smi says";
    return nullptr;
}

std::string Driver::exchange(const Question& question, std::string& problem) {
    // Start NVML by a question of its own, so that a driver which is stuck as a whole costs only one wait.
    if (!is_running_ && stuck_.empty() && !std::holds_alternative<ask::Start>(question))
        stuck_ = helper_->ask(to_bytes(Question(ask::Start()))).problem;
    NvmlHelper::Reply reply =
        stuck_.empty() ? helper_->ask(to_bytes(question)) : NvmlHelper::Reply{"", stuck_};
    is_running_ = reply.problem.empty();
    problem = std::move(reply.problem);
    return std::move(reply.answer);
}

void Driver::close() {
    helper_->close();
    is_running_ = false;
    for (Slot& slot : slots_) slot.is_open = false;
}

std::optional<int> Driver::find(const std::string& uuid) {
    ask::Number question{};
    uuid.copy(question.uuid.data(), text_size);
    std::string problem;
    const std::optional<unsigned> number = ask(question, problem).value_or(std::nullopt);
    const auto slot =
        std::find_if(slots_.begin(), slots_.end(), [&](const Slot& each) { return each.number == number; });
    if (slot == slots_.end()) return std::nullopt;
    return static_cast<int>(slot - slots_.begin());
}

std::optional<Gpu> Driver::describe(int index, bool with_model) {
    const auto identity = about(index, ask::Identity{.with_model = with_model});
    if (!identity) return Gpu{.index = index, .fault = silence(index)};
    if (identity->result == no_permission || identity->result == blocked_by_os) return std::nullopt;
    if (identity->result != success) return Gpu{.index = index, .fault = fault_text(identity->result)};
    Gpu gpu{index, identity->pci.data(), identity->uuid.data(), identity->model.data()};
    gpu.mig_enabled = identity->mig_enabled;
    for (const Text& uuid : identity->mig) gpu.mig.emplace_back(uuid.data());
    return gpu;
}

IdSet Driver::near_cpus(int gpu) {
    const auto mask = about<ask::NearCpus>(gpu);
    return mask ? IdSet::from_mask({mask->begin(), mask->end()}) : IdSet();
}

Fabric Driver::fabric(int gpu) {
    const std::optional<FabricInfo> info =
        about(gpu, ask::Fabric{.patience = helper_->limit() / 2}).value_or(std::nullopt);
    if (!info) return {};
    if (info->state == fabric_not_started || info->state == fabric_in_progress)
        return {Fabric::State::waiting};
    if (info->state != fabric_completed || info->status == not_supported) return {};
    if (info->status != success) return {Fabric::State::failed};
    return {Fabric::State::joined, clique_of(*info)};
}

std::vector<std::vector<GpuLink>> Driver::links(const std::vector<Gpu>& gpus) {
    std::vector<std::vector<GpuLink>> matrix(gpus.size(), std::vector<GpuLink>(gpus.size()));
    std::vector<int> to_switches(gpus.size());
    const auto is_known = [&](int gpu) {
        return !gpus[gpu].unopened && gpus[gpu].fault.empty() && silence(gpu).empty();
    };
    for (int a = 0; a < std::ssize(gpus); ++a) {
        const auto links = is_known(a) ? about<ask::Links>(a) : std::nullopt;
        if (!links) continue;
        const int speed = gb_per_link(links->version);
        to_switches[a] = speed * static_cast<int>(links->to_switches);
        for (int b = 0; b < a; ++b) {
            if (!is_known(b)) continue;
            GpuLink& link = matrix[a][b];
            link.nvlink = std::min(to_switches[a], to_switches[b]);
            for (const Text& pci : links->peers) link.nvlink += gpus[b].pci == pci.data() ? speed : 0;
            link.peer_access = about(a, ask::PeerAccess{.peer = slots_[b].number}).value_or(std::nullopt);
            matrix[b][a] = link;
        }
    }
    return matrix;
}

Driver::News Driver::take_events() {
    std::string problem;
    const auto answer = is_running_ ? ask(ask::Events(), problem) : std::nullopt;
    News news;
    for (int gpu = 0; answer && gpu < count(); ++gpu) {
        if (answer->reporting[slots_[gpu].number]) news.reporting.insert(gpu);
        for (ask::Events::Happening event : answer->events) {
            if (event.gpu != slots_[gpu].number) continue;
            event.gpu = gpu;
            news.events.push_back(event);
        }
    }
    return news;
}

}  // namespace rankrun::placement::nvml
