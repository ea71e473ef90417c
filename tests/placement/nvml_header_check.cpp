// Compares the project's declarations of NVML with NVIDIA's nvml.h. Prints each difference, then a count.

#include "nvml/api.hpp"

#include <nvml.h>

#include <cstddef>
#include <cstdio>
#include <type_traits>

namespace ours = rankrun::placement::nvml;

namespace {

int checked = 0, differences = 0;

void check(bool same, const char* what) {
    ++checked;
    differences += !same;
    if (!same) std::printf("differs: %s\n", what);
}

/// Our type for one of NVIDIA's.
template <class T>
struct Translated {
    using type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(unsigned), unsigned, T>;
};
template <class T>
struct Translated<T*> {
    using type = typename Translated<T>::type*;
};
template <class Result, class... Parameters>
struct Translated<Result(Parameters...)> {
    using type = typename Translated<Result>::type(typename Translated<Parameters>::type...);
};
#define TRANSLATE(theirs, mine) \
    template <>                 \
    struct Translated<theirs> { \
        using type = mine;      \
    }
TRANSLATE(nvmlDevice_t, ours::Device);
TRANSLATE(nvmlEventSet_t, ours::EventSet);
TRANSLATE(nvmlPciInfo_t, ours::PciInfo);
TRANSLATE(nvmlMemory_t, ours::Memory);
TRANSLATE(nvmlUtilization_t, ours::Utilization);
TRANSLATE(nvmlProcessInfo_t, ours::ProcessInfo);
TRANSLATE(nvmlFieldValue_t, ours::FieldValue);
TRANSLATE(nvmlEventData_t, ours::Event);
TRANSLATE(nvmlGpuFabricInfo_t, ours::FabricInfo);

#define CHECK_CALL(name, ...) \
    check(std::is_same_v<Translated<decltype(::name)>::type*, decltype(ours::Api::name.function)>, #name);
#define CHECK_VALUE(mine, theirs) check(ours::mine == static_cast<unsigned long long>(theirs), #theirs)
#define CHECK_MEMBER(theirs, their_member, my_member)                                            \
    check(sizeof(theirs) == sizeof(Translated<theirs>::type) &&                                  \
              offsetof(theirs, their_member) == offsetof(Translated<theirs>::type, my_member) && \
              sizeof(theirs{}.their_member) == sizeof(Translated<theirs>::type{}.my_member),     \
          #theirs "." #their_member)

void check_structures() {
    CHECK_MEMBER(nvmlPciInfo_t, domain, domain);
    CHECK_MEMBER(nvmlPciInfo_t, bus, bus);
    CHECK_MEMBER(nvmlPciInfo_t, device, device);
    CHECK_MEMBER(nvmlPciInfo_t, busId, bus_id);
    CHECK_MEMBER(nvmlMemory_t, total, total);
    CHECK_MEMBER(nvmlMemory_t, used, used);
    CHECK_MEMBER(nvmlUtilization_t, gpu, gpu);
    CHECK_MEMBER(nvmlProcessInfo_t, pid, pid);
    CHECK_MEMBER(nvmlProcessInfo_t, usedGpuMemory, memory);
    CHECK_MEMBER(nvmlFieldValue_t, fieldId, field);
    CHECK_MEMBER(nvmlFieldValue_t, valueType, type);
    CHECK_MEMBER(nvmlFieldValue_t, nvmlReturn, result);
    CHECK_MEMBER(nvmlFieldValue_t, value.uiVal, value.narrow);
    CHECK_MEMBER(nvmlFieldValue_t, value.ullVal, value.wide);
    CHECK_MEMBER(nvmlEventData_t, device, device);
    CHECK_MEMBER(nvmlEventData_t, eventType, type);
    CHECK_MEMBER(nvmlEventData_t, eventData, data);
    CHECK_MEMBER(nvmlEventData_t, gpuInstanceId, gpu_instance);
    CHECK_MEMBER(nvmlGpuFabricInfo_t, clusterUuid, cluster);
    CHECK_MEMBER(nvmlGpuFabricInfo_t, status, status);
    CHECK_MEMBER(nvmlGpuFabricInfo_t, cliqueId, clique);
    CHECK_MEMBER(nvmlGpuFabricInfo_t, state, state);
}

void check_values() {
    CHECK_VALUE(success, NVML_SUCCESS);
    CHECK_VALUE(invalid_argument, NVML_ERROR_INVALID_ARGUMENT);
    CHECK_VALUE(not_supported, NVML_ERROR_NOT_SUPPORTED);
    CHECK_VALUE(no_permission, NVML_ERROR_NO_PERMISSION);
    CHECK_VALUE(not_found, NVML_ERROR_NOT_FOUND);
    CHECK_VALUE(driver_not_loaded, NVML_ERROR_DRIVER_NOT_LOADED);
    CHECK_VALUE(timeout, NVML_ERROR_TIMEOUT);
    CHECK_VALUE(library_not_found, NVML_ERROR_LIBRARY_NOT_FOUND);
    CHECK_VALUE(function_not_found, NVML_ERROR_FUNCTION_NOT_FOUND);
    CHECK_VALUE(gpu_is_lost, NVML_ERROR_GPU_IS_LOST);
    CHECK_VALUE(reset_required, NVML_ERROR_RESET_REQUIRED);
    CHECK_VALUE(blocked_by_os, NVML_ERROR_OPERATING_SYSTEM);
    CHECK_VALUE(version_mismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
    CHECK_VALUE(unknown_error, NVML_ERROR_UNKNOWN);
    CHECK_VALUE(text_size, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
    CHECK_VALUE(text_size, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
    CHECK_VALUE(enabled, NVML_FEATURE_ENABLED);
    CHECK_VALUE(enabled, NVML_DEVICE_MIG_ENABLE);
    CHECK_VALUE(link_to_switch, NVML_NVLINK_DEVICE_TYPE_SWITCH);
    CHECK_VALUE(p2p_read, NVML_P2P_CAPS_INDEX_READ);
    CHECK_VALUE(p2p_ok, NVML_P2P_STATUS_OK);
    CHECK_VALUE(ecc_uncorrected, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
    CHECK_VALUE(ecc_volatile, NVML_VOLATILE_ECC);
    CHECK_VALUE(die_temperature, NVML_TEMPERATURE_GPU);
    CHECK_VALUE(slowed_by_hardware, nvmlClocksThrottleReasonHwSlowdown);
    CHECK_VALUE(slowed_by_driver_for_heat, nvmlClocksThrottleReasonSwThermalSlowdown);
    CHECK_VALUE(slowed_by_hardware_for_heat, nvmlClocksThrottleReasonHwThermalSlowdown);
    CHECK_VALUE(slowed_by_power_brake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
    CHECK_VALUE(value_unsigned, NVML_VALUE_TYPE_UNSIGNED_INT);
    CHECK_VALUE(event_xid, nvmlEventTypeXidCriticalError);
    CHECK_VALUE(event_double_bit_error, nvmlEventTypeDoubleBitEccError);
    CHECK_VALUE(fabric_not_started, NVML_GPU_FABRIC_STATE_NOT_STARTED);
    CHECK_VALUE(fabric_in_progress, NVML_GPU_FABRIC_STATE_IN_PROGRESS);
    CHECK_VALUE(fabric_completed, NVML_GPU_FABRIC_STATE_COMPLETED);
#ifdef NVML_FI_DEV_GET_GPU_RECOVERY_ACTION  // older headers lack these
    CHECK_VALUE(field_recovery_action, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
    CHECK_VALUE(event_unavailable, nvmlEventTypeGpuUnavailableError);
    CHECK_VALUE(event_recovery_action, nvmlEventTypeGpuRecoveryAction);
    CHECK_VALUE(recovery_none, NVML_GPU_RECOVERY_ACTION_NONE);
    CHECK_VALUE(recovery_drain_p2p, NVML_GPU_RECOVERY_ACTION_DRAIN_P2P);
    CHECK_VALUE(recovery_drain, NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET);
    CHECK_VALUE(recovery_reboot, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT);
    CHECK_VALUE(gpu_not_found, NVML_ERROR_GPU_NOT_FOUND);
    CHECK_VALUE(nvlink_1_0, NVML_NVLINK_VERSION_1_0);
    CHECK_VALUE(nvlink_5_0, NVML_NVLINK_VERSION_5_0);
#endif
    check(ours::max_links >= NVML_NVLINK_MAX_LINKS, "NVML_NVLINK_MAX_LINKS");
}

}  // namespace

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // older drivers have only the older calls

int main() {
    RANKRUN_NVML_CALLS(CHECK_CALL)
    check_structures();
    check_values();
    std::printf("%d checked, %d differ\n", checked, differences);
    return differences != 0;
}
