// Loads NVML at run time, owns the session, and makes the queries that discovery needs.
#pragma once

#include <rankrun/placement/machine.hpp>

#include "nvml/api.hpp"

#include <memory>

namespace rankrun::placement::nvml {

class Driver {
public:
    /// Returns null if there is no working driver. Sets `problem` only if a driver is installed but does not
    /// work.
    static std::unique_ptr<Driver> open(std::string& problem);

    explicit Driver(const Api& calls) : api(calls) {}
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    ~Driver() { api.nvmlShutdown(); }

    int count() const { return static_cast<int>(slots_.size()); }

    /// Returns the GPU's handle, or null if the GPU has not answered or has been closed.
    Device device(int gpu) const { return slots_.at(gpu).device; }
    /// Gets the GPU's handle again, which may be necessary after a reset.
    Result reopen(int gpu);
    /// Closes `gpus`. NVML closes devices only when it shuts down, so this restarts NVML and reopens all
    /// other GPUs. Every earlier handle and event set becomes invalid.
    void let_go_of(const IdSet& gpus);

    std::string version() const;
    /// Returns a GPU's description, with everything except its locality filled in.
    Gpu describe(int gpu, bool with_model) const;
    IdSet near_cpus(int gpu) const;
    std::vector<std::vector<GpuLink>> links(const std::vector<Gpu>& gpus) const;

    const Api api;

private:
    struct Slot {
        unsigned number;
        Device device = nullptr;
        Result opened = success;
    };
    std::vector<Slot> slots_;
};

/// Returns why a GPU that returned `result` cannot be used, as a clause such as "it needs a reset".
std::string fault_text(Result result);

}  // namespace rankrun::placement::nvml
