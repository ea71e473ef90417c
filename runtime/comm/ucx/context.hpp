// Owns a UCX context, which it creates with the library's default settings.
#pragma once

#include <ucp/api/ucp.h>

#include <cstdio>
#include <functional>
#include <string>
#include <vector>

namespace rankrun::comm {

/// Unless the status is UCS_OK, throws Error with `what` and UCX's reason.
void check_ucx(ucs_status_t status, const char* what);

/// Calls `print`, which wraps a ucp_*_print_info(), and returns the TRANSPORT/DEVICE names on the lines that
/// contain `marker`. UCX 1.13 has no other way to list transports.
std::vector<std::string> printed_transports(const std::function<void(std::FILE*)>& print, const char* marker);

class Context {
public:
    Context();
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

    ucp_context_h get() const { return handle_; }
    /// Returns false if workers cannot signal their events through a descriptor, as on EFA.
    bool has_events() const { return has_events_; }
    bool moves_cuda_memory() const;
    std::vector<std::string> transports() const;
    /// Returns true if no transport uses RDMA hardware or a GPU, so that data moves only while a worker is
    /// progressed.
    bool moves_only_with_progress() const;
    void keep_for_good() { kept_ = true; }

private:
    void start();

    ucp_context_h handle_ = nullptr;
    bool has_events_ = true;
    bool kept_ = false;
};

}  // namespace rankrun::comm
