// An NVML session, opened at run time, and what discovery asks it.
#pragma once

#include <rankrun/placement/machine.hpp>

#include "nvml/api.hpp"

#include <memory>

namespace rankrun::placement::nvml {

class Driver {
public:
    /// Null if there is no driver. `problem` is set only if one is installed and does not work.
    static std::unique_ptr<Driver> open(std::string& problem);

    explicit Driver(const Api& calls) : api(calls) {}
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    ~Driver() { api.nvmlShutdown(); }

    int count() const { return static_cast<int>(slots_.size()); }

    /// Null if the GPU has not answered.
    Device device(int gpu) const { return slots_.at(gpu).device; }
    /// Asks for a GPU's handle anew, as a reset may need.
    Result reopen(int gpu);
    /// NVML closes a device only when it is shut down. This begins anew with all GPUs but these, and so makes
    /// every handle and event set invalid.
    void let_go_of(const IdSet& gpus);

    std::string version() const;
    /// All but its place.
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

/// Why a GPU that gave this answer cannot be used, as a clause.
std::string fault_text(Result result);

}  // namespace rankrun::placement::nvml
