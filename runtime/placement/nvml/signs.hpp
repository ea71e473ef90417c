// What NVML's answers and events say of a GPU's health.
#pragma once

#include "nvml/api.hpp"

#include <optional>
#include <string>

namespace rankrun::placement::nvml {

enum class Severity { none, note, drain, fatal };

struct Sign {
    Severity severity = Severity::none;
    std::string text;  ///< a clause
};

/// By the immediate action that NVIDIA's Xid catalog gives.
Sign sign_of_xid(unsigned long long xid);
inline constexpr unsigned long long contained_error_xid = 94;

struct Checkup {
    Sign sign;  ///< a standing one
    bool lost = false;
    bool answered = false;      ///< at least one check is supported
    bool names_action = false;  ///< the driver says whether a reset is needed
    std::optional<unsigned long long> ecc_errors;

    bool is_fault() const { return sign.severity >= Severity::drain; }
};

Checkup check_gpu(const Api& api, Device device);

}  // namespace rankrun::placement::nvml
