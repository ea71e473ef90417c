#include "nvml/signs.hpp"

#include "nvml/driver.hpp"

#include <algorithm>
#include <array>

namespace rankrun::placement::nvml {
namespace {

Sign sign_of_action(unsigned long long action) {
    switch (action) {
        case recovery_none: return {};
        case recovery_drain: return {Severity::drain, "it needs a reset once its work is done"};
        case recovery_imex: return {Severity::note, "its IMEX domain needs to be recovered"};
        case recovery_drain_p2p:
            return {Severity::fatal, "its peer-to-peer traffic must stop", /*clears=*/true};
        case recovery_reboot:
        case recovery_system_reboot: return {Severity::fatal, "it needs a reboot of the node"};
        default: break;
    }
    if (action < recovery_system_reboot) return {Severity::fatal, fault_text(reset_required)};
    return {Severity::drain, "the driver asks for recovery action " + std::to_string(action)};
}

}  // namespace

Sign sign_of_xid(unsigned long long xid) {
    // The Xids that call for a reset or a reboot, plus NVLink errors.
    constexpr std::array fatal{46, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 158};
    // A double-bit ECC error, which may turn out to be contained, and a retired resource.
    constexpr std::array drain{48, 156};
    // Power, remapped rows, contained errors, retirements and NVLink 5 errors. For NVLink 5, the driver asks
    // for a reset separately if one is needed.
    constexpr std::array note{54, 63, 92, 94, 144, 145, 146, 147, 148, 149, 150, 157, 160, 161};
    const auto is_in = [xid](const auto& list) {
        return std::any_of(list.begin(), list.end(), [xid](unsigned each) { return each == xid; });
    };
    const Severity severity = is_in(fatal)   ? Severity::fatal
                              : is_in(drain) ? Severity::drain
                              : is_in(note)  ? Severity::note
                                             : Severity::none;
    return {severity, "it reported Xid " + std::to_string(xid)};
}

Checkup check_gpu(const Api& api, Device device) {
    FieldValue recovery{field_recovery_action};
    unsigned long long ecc = 0;
    unsigned corrected = 0, uncorrected = 0, pending = 0, remap_failed = 0;
    const Result fields = api.nvmlDeviceGetFieldValues(device, 1, &recovery);
    const std::array results{
        fields == success ? recovery.result : fields,
        api.nvmlDeviceGetTotalEccErrors(device, ecc_uncorrected, ecc_volatile, &ecc),
        api.nvmlDeviceGetRemappedRows(device, &corrected, &uncorrected, &pending, &remap_failed)};
    const auto count = [&](Result result) { return std::count(results.begin(), results.end(), result); };

    Checkup checkup{.answered = count(success) > 0, .names_action = results[0] == success};
    if (results[1] == success) checkup.ecc_errors = ecc;
    // Some drivers return "unknown error" for a lost GPU. That counts only if all three queries return it.
    checkup.lost = count(gpu_is_lost) > 0 || count(unknown_error) == std::ssize(results);
    if (checkup.lost) {
        checkup.sign = {Severity::fatal, fault_text(count(gpu_is_lost) ? gpu_is_lost : unknown_error)};
    } else if (results[2] == success && remap_failed) {
        checkup.sign = {Severity::fatal, "its memory has bad rows that cannot be remapped"};
    } else if (count(reset_required)) {
        checkup.sign = {Severity::fatal, fault_text(reset_required)};
    } else if (checkup.names_action) {
        checkup.sign =
            sign_of_action(recovery.type == value_unsigned ? recovery.value.narrow : recovery.value.wide);
    }
    return checkup;
}

}  // namespace rankrun::placement::nvml
