#include "nvml/signs.hpp"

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
            return {Severity::fatal, "its peer-to-peer traffic must stop", /*clears=*/true,
                    /*needs_reset=*/false};
        case recovery_reboot:
        case recovery_system_reboot: return {Severity::fatal, "it needs a reboot of the node"};
        default: break;
    }
    if (action < recovery_system_reboot) return {Severity::fatal, fault_text(reset_required)};
    return {Severity::drain, "the driver asks for recovery action " + std::to_string(action)};
}

Sign sign_of_fabric(const Fabric& fabric) {
    if (fabric.state == Fabric::State::failed)
        return {Severity::note, "it has failed to join its NVLink fabric"};
    if (fabric.state != Fabric::State::waiting) return {};
    return {.severity = Severity::drain,
            .text = "it still waits for the NVLink fabric manager, so CUDA cannot start",
            .needs_reset = false};
}

// The GPU's work may be going on unharmed, as when another job's GPU holds a lock of the driver.
Checkup checkup_of_silent(const std::string& silence) {
    return {.sign = {.severity = Severity::drain, .text = silence, .clears = true, .needs_reset = false},
            .lost = true};
}

}  // namespace

Sign sign_of_xid(unsigned long long xid, bool in_one_instance) {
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
    const std::string text = "it reported Xid " + std::to_string(xid);
    // MIG confines an error to its instance, and the driver ends the processes there itself. But a GPU falls
    // off the bus as a whole, and Xid 95 says that an error was not confined.
    if (in_one_instance && severity > Severity::note && xid != 79 && xid != 95)
        return {Severity::note, text + " in one MIG instance"};
    return {severity, text};
}

Checkup check_gpu(Driver& driver, const Gpu& gpu) {
    const auto health = driver.about<ask::Health>(gpu.index);
    if (!health) return checkup_of_silent(driver.silence(gpu.index));
    if (health->opened != success)
        return {.sign = {Severity::fatal, fault_text(health->opened)}, .lost = true};
    const std::array results{health->action_result, health->ecc_result, health->remap_result};
    const auto count = [&](Result result) { return std::count(results.begin(), results.end(), result); };

    Checkup checkup{.answered = count(success) > 0, .names_action = health->action_result == success};
    if (health->ecc_result == success) checkup.ecc_errors = health->ecc_errors;
    // Some drivers return "unknown error" for a lost GPU. That counts only if all three queries return it.
    checkup.lost = count(gpu_is_lost) > 0 || count(unknown_error) == std::ssize(results);
    if (checkup.lost) {
        checkup.sign = {Severity::fatal, fault_text(count(gpu_is_lost) ? gpu_is_lost : unknown_error)};
    } else if (health->remap_result == success && health->remap_failed) {
        checkup.sign = {Severity::fatal, "its memory has bad rows that cannot be remapped"};
    } else if (count(reset_required)) {
        checkup.sign = {Severity::fatal, fault_text(reset_required)};
    } else if (checkup.names_action) {
        checkup.sign = sign_of_action(health->action);
    }
    if (checkup.is_fault() || gpu.mig_enabled) return checkup;
    if (Sign sign = sign_of_fabric(driver.fabric(gpu.index)); sign.severity > checkup.sign.severity)
        checkup.sign = std::move(sign);
    if (!driver.silence(gpu.index).empty()) return checkup_of_silent(driver.silence(gpu.index));
    return checkup;
}

}  // namespace rankrun::placement::nvml
