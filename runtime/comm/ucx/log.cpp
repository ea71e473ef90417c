#include "ucx/log.hpp"

#include <ucs/debug/log_def.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

namespace rankrun::comm {
namespace {

thread_local int log_mutes = 0;
thread_local std::array<char, 256> last_complaint{};

// Substrings of the names of the UCX functions that log an error when a peer is gone.
constexpr std::array<std::string_view, 9> kPeerFunctions = {
    "mem_attach",  "uct_posix_open", "uct_mm_ep_",  "ucs_socket_connect", "ucs_socket_getname",
    "uct_tcp_cm_", "uct_tcp_ep_",    "uct_cma_ep_", "ucp_wireup_"};

ucs_log_func_rc_t on_ucx_log(const char* /*file*/, unsigned /*line*/, const char* function,
                             ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                             const char* format, va_list arguments) {
    if (level != UCS_LOG_LEVEL_ERROR && level != UCS_LOG_LEVEL_WARN) return UCS_LOG_FUNC_RC_CONTINUE;
    const std::string_view name = function;
    // ucp_warn_unused_uct_config warns about this library's defaults for transports that are not in use.
    if (log_mutes > 0 || name == "ucp_warn_unused_uct_config") return UCS_LOG_FUNC_RC_STOP;
    const auto in_name = [name](std::string_view part) { return name.find(part) != std::string_view::npos; };
    if (std::none_of(kPeerFunctions.begin(), kPeerFunctions.end(), in_name)) return UCS_LOG_FUNC_RC_CONTINUE;
    std::vsnprintf(last_complaint.data(), last_complaint.size(), format, arguments);
    return UCS_LOG_FUNC_RC_STOP;
}

}  // namespace

void filter_ucx_log() {
    static std::once_flag once;
    if (std::getenv("UCX_LOG_LEVEL") == nullptr) std::call_once(once, ucs_log_push_handler, on_ucx_log);
}

std::string take_ucx_complaint() {
    const std::string text = last_complaint.data();
    last_complaint[0] = '\0';
    return text.empty() ? text : " (UCX: " + text + ")";
}

MutedUcxLog::MutedUcxLog() {
    ++log_mutes;
}

MutedUcxLog::~MutedUcxLog() {
    --log_mutes;
}

}  // namespace rankrun::comm
