// Declares the part of NVML's binary interface that rankrun uses, so that a build needs no CUDA Toolkit.
// tests/placement/nvml_header_check.cpp checks these declarations against the real nvml.h.
#pragma once

namespace rankrun::placement::nvml {

using Result = unsigned;
using Device = struct DeviceHandle*;
using EventSet = struct EventSetHandle*;

inline constexpr Result success = 0, invalid_argument = 2, not_supported = 3, no_permission = 4,
                        not_found = 6, driver_not_loaded = 9, timeout = 10, library_not_found = 12,
                        function_not_found = 13, gpu_is_lost = 15, reset_required = 16, blocked_by_os = 17,
                        version_mismatch = 18, gpu_not_found = 28, unknown_error = 999;

inline constexpr unsigned text_size = 96;  // enough for a UUID or a name
inline constexpr unsigned max_links = 36;  // an upper bound; NVML rejects link numbers that a GPU lacks
inline constexpr unsigned enabled = 1;
inline constexpr unsigned link_to_switch = 2, nvlink_1_0 = 1, nvlink_5_0 = 7;
inline constexpr unsigned p2p_read = 0, p2p_ok = 0;
inline constexpr unsigned ecc_uncorrected = 1, ecc_volatile = 0;
inline constexpr unsigned die_temperature = 0;
inline constexpr unsigned field_recovery_action = 230, value_unsigned = 1;
inline constexpr unsigned recovery_none = 0, recovery_reboot = 2, recovery_drain_p2p = 3, recovery_drain = 4;
// These values are newer than the nvml.h that the test checks against.
inline constexpr unsigned recovery_imex = 5, recovery_system_reboot = 7;
inline constexpr unsigned long long event_double_bit_error = 0x2, event_xid = 0x8, event_unavailable = 0x4000,
                                    event_recovery_action = 0x8000;
inline constexpr unsigned char fabric_not_started = 1, fabric_in_progress = 2, fabric_completed = 3;
inline constexpr unsigned no_instance = 0xffffffff;  // in an event that concerns the whole GPU
inline constexpr unsigned long long slowed_by_hardware = 0x8, slowed_by_driver_for_heat = 0x20,
                                    slowed_by_hardware_for_heat = 0x40, slowed_by_power_brake = 0x80;

struct PciInfo {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct Memory {
    unsigned long long total, free, used;
};

struct Utilization {
    unsigned gpu, memory;
};

struct ProcessInfo {
    unsigned pid;
    unsigned long long memory;  // all bits set if unknown
    unsigned gpu_instance, compute_instance;
};

struct FieldValue {
    unsigned field, scope;
    long long timestamp, latency;
    unsigned type;
    Result result;
    union {
        unsigned narrow;
        unsigned long long wide;
    } value;
};

struct FabricInfo {
    unsigned char cluster[16];
    Result status;  // valid once the state is fabric_completed
    unsigned clique;
    unsigned char state;
};

struct Event {
    Device device;
    unsigned long long type, data;
    unsigned gpu_instance, compute_instance;
};

// Lists each function's name and parameter types. All of them return a Result.
#define RANKRUN_NVML_CALLS(X)                                                        \
    X(nvmlInit_v2)                                                                   \
    X(nvmlShutdown)                                                                  \
    X(nvmlSystemGetDriverVersion, char*, unsigned)                                   \
    X(nvmlDeviceGetCount_v2, unsigned*)                                              \
    X(nvmlDeviceGetHandleByIndex_v2, unsigned, Device*)                              \
    X(nvmlDeviceGetHandleByUUID, const char*, Device*)                               \
    X(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, Device, Device*)                 \
    X(nvmlDeviceGetIndex, Device, unsigned*)                                         \
    X(nvmlDeviceGetPciInfo_v3, Device, PciInfo*)                                     \
    X(nvmlDeviceGetUUID, Device, char*, unsigned)                                    \
    X(nvmlDeviceGetName, Device, char*, unsigned)                                    \
    X(nvmlDeviceGetCpuAffinity, Device, unsigned, unsigned long*)                    \
    X(nvmlDeviceGetMigMode, Device, unsigned*, unsigned*)                            \
    X(nvmlDeviceGetMaxMigDeviceCount, Device, unsigned*)                             \
    X(nvmlDeviceGetMigDeviceHandleByIndex, Device, unsigned, Device*)                \
    X(nvmlDeviceGetNvLinkState, Device, unsigned, unsigned*)                         \
    X(nvmlDeviceGetNvLinkVersion, Device, unsigned, unsigned*)                       \
    X(nvmlDeviceGetNvLinkRemoteDeviceType, Device, unsigned, unsigned*)              \
    X(nvmlDeviceGetNvLinkRemotePciInfo_v2, Device, unsigned, PciInfo*)               \
    X(nvmlDeviceGetP2PStatus, Device, Device, unsigned, unsigned*)                   \
    X(nvmlDeviceGetGpuFabricInfo, Device, FabricInfo*)                               \
    X(nvmlDeviceGetMemoryInfo, Device, Memory*)                                      \
    X(nvmlDeviceGetUtilizationRates, Device, Utilization*)                           \
    X(nvmlDeviceGetComputeRunningProcesses_v3, Device, unsigned*, ProcessInfo*)      \
    X(nvmlDeviceGetTemperature, Device, unsigned, unsigned*)                         \
    X(nvmlDeviceGetCurrentClocksThrottleReasons, Device, unsigned long long*)        \
    X(nvmlDeviceGetFieldValues, Device, int, FieldValue*)                            \
    X(nvmlDeviceGetTotalEccErrors, Device, unsigned, unsigned, unsigned long long*)  \
    X(nvmlDeviceGetRemappedRows, Device, unsigned*, unsigned*, unsigned*, unsigned*) \
    X(nvmlDeviceGetSupportedEventTypes, Device, unsigned long long*)                 \
    X(nvmlDeviceRegisterEvents, Device, unsigned long long, EventSet)                \
    X(nvmlEventSetCreate, EventSet*)                                                 \
    X(nvmlEventSetWait_v2, EventSet, Event*, unsigned)                               \
    X(nvmlEventSetFree, EventSet)

/// A pointer to an NVML function. If an older driver lacks the function, calling it returns
/// function_not_found.
template <class... Parameters>
struct Call {
    Result (*function)(Parameters...) = nullptr;
    Result operator()(Parameters... arguments) const {
        return function ? function(arguments...) : function_not_found;
    }
};

struct Api {
#define RANKRUN_NVML_MEMBER(name, ...) Call<__VA_ARGS__> name;
    RANKRUN_NVML_CALLS(RANKRUN_NVML_MEMBER)
#undef RANKRUN_NVML_MEMBER
};

}  // namespace rankrun::placement::nvml
