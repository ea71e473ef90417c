// A library to preload that makes any UCX behave as it does where EFA is the only network. The data still
// moves over shared memory or TCP.
//
// A context lists the transport srd. That has no events, so a context that asks for events cannot connect to
// anyone. With STAND_IN_NO_EFA set, the host has no EFA, and it is a mistake not to ask for events.
//
// STAND_IN_HOST gives the process another host name. As between EFA nodes, UCX then reports no peer's death
// of its own accord, and only a send fails.

#include <dlfcn.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

bool wants_events = false;  // of the latest context

bool has_efa() {
    return std::getenv("STAND_IN_NO_EFA") == nullptr;
}

template <typename Function>
Function* original(Function& /*replacement*/, const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void require(bool condition, const char* mistake) {
    if (condition) return;
    std::fprintf(stderr, "efa stand-in: %s\n", mistake);
    std::_Exit(97);
}

}  // namespace

#pragma GCC visibility push(default)

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t* params, const ucp_config_t* config,
                              ucp_context_h* context_p) {
    wants_events = (params->features & UCP_FEATURE_WAKEUP) != 0;
    return original(ucp_init_version, __func__)(api_major_version, api_minor_version, params, config,
                                                context_p);
}

void ucp_context_print_info(ucp_context_h context, FILE* stream) {
    original(ucp_context_print_info, __func__)(context, stream);
    if (has_efa()) std::fputs("#      resource 9  :  md 9  dev 9  flags -- srd/rdmap0:1\n", stream);
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params, ucp_ep_h* ep_p) {
    if (has_efa() && wants_events) return UCS_ERR_UNREACHABLE;
    require(has_efa() || wants_events, "a host without EFA goes without events");
    ucp_ep_params_t changed = *params;
    if (std::getenv("STAND_IN_HOST") != nullptr)
        changed.err_handler.cb = [](void*, ucp_ep_h, ucs_status_t) {};
    return original(ucp_ep_create, __func__)(worker, &changed, ep_p);
}

int gethostname(char* name, size_t len) noexcept {
    const char* const host = std::getenv("STAND_IN_HOST");
    if (host == nullptr) return original(gethostname, __func__)(name, len);
    std::snprintf(name, len, "%s", host);
    return 0;
}

// A UCX that was built without parameter checks does not notice the next two mistakes itself.

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int* fd) {
    require(wants_events, "a worker without events is asked for its descriptor");
    return original(ucp_worker_get_efd, __func__)(worker, fd);
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker) {
    require(wants_events, "a worker without events is armed");
    return original(ucp_worker_arm, __func__)(worker);
}

#pragma GCC visibility pop
