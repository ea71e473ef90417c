// Classifies NVML's query results and Xid events by what they mean for a GPU's health.
#pragma once

#include "nvml/driver.hpp"

#include <optional>
#include <string>

namespace rankrun::placement::nvml {

enum class Severity { none, note, drain, fatal };

struct Sign {
    Severity severity = Severity::none;
    std::string text;         ///< a clause such as "it reported Xid 79"
    bool clears = false;      ///< by itself, soon after the GPU's processes have ended
    bool needs_reset = true;  ///< matters only for a persistent fault
};

/// Classifies an Xid by the immediate action that NVIDIA's Xid catalog recommends.
Sign sign_of_xid(unsigned long long xid, bool in_one_instance = false);
inline constexpr unsigned long long double_bit_error_xid = 48, contained_error_xid = 94;

struct Checkup {
    Sign sign;  ///< the persistent condition that the check found, if any
    bool lost = false;
    bool answered = false;      ///< at least one check is supported
    bool names_action = false;  ///< the driver reports a recovery action, so it tells if a reset is needed
    std::optional<unsigned long long> ecc_errors;

    bool is_fault() const { return sign.severity >= Severity::drain; }
};

/// MIG turns NVLink off, so a GPU in that mode does not need its fabric.
Checkup check_gpu(Driver& driver, const Gpu& gpu);

}  // namespace rankrun::placement::nvml
