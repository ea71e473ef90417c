// The owner of a UCX context, which is made with the library's default settings.
#pragma once

#include <ucp/api/ucp.h>

#include <cstdio>
#include <functional>
#include <memory>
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

    ucp_context_h get() const { return handle_.get(); }
    bool moves_cuda_memory() const;
    std::vector<std::string> transports() const;

private:
    struct Cleanup {
        void operator()(ucp_context_h context) const;
    };
    std::unique_ptr<ucp_context, Cleanup> handle_;
};

}  // namespace rankrun::comm
