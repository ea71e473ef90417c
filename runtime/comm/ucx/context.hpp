// The owner of a UCX context, which is made with the library's default settings.
#pragma once

#include <ucp/api/ucp.h>

#include <cstdio>
#include <functional>
#include <string>
#include <vector>

namespace rankrun::comm {

/// Throws Error, as "`what`: UCX's reason", unless the status is UCS_OK.
void check_ucx(ucs_status_t status, const char* what);

/// The TRANSPORT/DEVICE names on those lines of a ucp_*_print_info() that contain `marker`.
/// UCX 1.13 has no other way to tell them.
std::vector<std::string> printed_transports(const std::function<void(std::FILE*)>& print, const char* marker);

class Context {
public:
    Context();
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

    ucp_context_h get() const { return handle_; }
    bool moves_cuda_memory() const;
    std::vector<std::string> transports() const;
    /// No network card or GPU takes part, so nothing moves unless a worker is progressed.
    bool moves_only_with_progress() const;
    void keep_for_good() { kept_ = true; }

private:
    ucp_context_h handle_ = nullptr;
    bool kept_ = false;
};

}  // namespace rankrun::comm
