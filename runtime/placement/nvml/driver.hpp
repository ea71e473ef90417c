// Asks NVML about the machine's GPUs, through a helper process if there is one, and keeps track of the GPUs
// for which it did not answer. Here, a GPU is named by its Gpu::index.
#pragma once

#include <rankrun/placement/machine.hpp>
#include <rankrun/placement/nvml_helper.hpp>

#include "nvml/questions.hpp"

namespace rankrun::placement::nvml {

class Driver {
public:
    /// Returns null if there is no working driver. Sets `problem` only if a driver is installed but does not
    /// work. Without a helper, NVML is loaded into this process.
    static std::unique_ptr<Driver> open(std::shared_ptr<NvmlHelper> helper, std::string& problem);

    explicit Driver(std::shared_ptr<NvmlHelper> helper) : helper_(std::move(helper)) {}

    int count() const { return static_cast<int>(slots_.size()); }
    const std::string& version() const { return version_; }
    /// Returns the GPU that has this UUID, or that has a MIG instance with it.
    std::optional<int> find(const std::string& uuid);

    /// Returns a GPU's description, without its locality and its fabric. Returns nothing if this process may
    /// not open the GPU.
    std::optional<Gpu> describe(int gpu, bool with_model);
    /// Leaves a GPU out, so that the later ones move up.
    void skip(int gpu) { slots_.erase(slots_.begin() + gpu); }
    IdSet near_cpus(int gpu);
    Fabric fabric(int gpu);
    std::vector<std::vector<GpuLink>> links(const std::vector<Gpu>& gpus);

    /// Asks about one GPU, which opens it. If that gets no answer, the GPU counts as silent, and all later
    /// questions about it fail at once until ask_again().
    template <class Asked>
    std::optional<typename Asked::Answer> about(int gpu, Asked question = {}) {
        Slot& slot = slots_.at(gpu);
        if (!slot.silence.empty()) return std::nullopt;
        question.gpu = slot.number;
        slot.is_open = true;
        return ask(question, slot.silence);
    }
    /// Returns why a GPU is silent, as a clause, or "".
    const std::string& silence(int gpu) const { return slots_.at(gpu).silence; }
    void ask_again(int gpu) { slots_.at(gpu).silence.clear(); }
    /// If NVML does not even start, every GPU is taken to be silent without a wait of its own, until this
    /// call.
    void start_again() { stuck_.clear(); }

    struct News {
        std::vector<ask::Events::Happening> events;  ///< with a Gpu::index each
        IdSet reporting;                             ///< the GPUs that would have sent an event on any fault
    };
    News take_events();

    bool is_open(int gpu) const { return slots_.at(gpu).is_open; }
    /// Closes every GPU, and ends every subscription to events. NVML cannot close a single one.
    void close();

private:
    struct Slot {
        unsigned number;
        bool is_open = false;
        std::string silence;
    };

    template <class Asked>
    std::optional<typename Asked::Answer> ask(const Asked& question, std::string& problem) {
        return from_bytes<typename Asked::Answer>(exchange(question, problem));
    }
    std::string exchange(const Question& question, std::string& problem);

    std::shared_ptr<NvmlHelper> helper_;
    std::vector<Slot> slots_;
    std::string version_;
    bool is_running_ = false;
    std::string stuck_;  // why NVML did not start
};

/// Returns why a GPU that returned `result` cannot be used, as a clause such as "it needs a reset".
std::string fault_text(Result result);

}  // namespace rankrun::placement::nvml
