#include "ucx/worker.hpp"

#include <string_view>
#include <utility>

#include "ucx/log.hpp"

namespace rankrun::comm {

Worker::Worker(const Context& context) {
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    check_ucx(ucp_worker_create(context.get(), &params, &worker), "cannot create a UCX worker");
    handle_.reset(worker);
    if (context.has_events()) check_ucx(ucp_worker_get_efd(worker, &event_fd_), "cannot watch a UCX worker");
}

void Worker::Destroy::operator()(ucp_worker_h worker) const {
    const MutedUcxLog muted;
    ucp_worker_destroy(worker);
}

std::string Worker::address() const {
    ucp_address_t* address = nullptr;
    std::size_t size = 0;
    check_ucx(ucp_worker_get_address(get(), &address, &size), "cannot get a UCX worker's address");
    std::string bytes(reinterpret_cast<const char*>(address), size);
    ucp_worker_release_address(get(), address);
    return bytes;
}

// UCX 1.13 built with assertions, as in Debian, aborts if it closes an endpoint whose internal handshake is
// still queued. A flush detects queued messages on TCP, and arming the worker detects them on shared memory.
bool Worker::is_safe_to_close() const {
    if (!std::string_view(ucp_get_version_string()).starts_with("1.13.")) return true;
    // Messages that have arrived also prevent arming, so allow some rounds to process them.
    constexpr int kMostRounds = 64;
    for (int round = 0; has_events() && ucp_worker_arm(get()) != UCS_OK; ++round) {
        if (round == kMostRounds) return false;
        ucp_worker_progress(get());
    }
    const ucp_request_param_t plain{};
    const ucs_status_ptr_t flush = ucp_worker_flush_nbx(get(), &plain);
    if (UCS_PTR_IS_PTR(flush)) ucp_request_free(flush);
    return flush == nullptr;
}

Worker WorkerSupply::take() {
    return spare_ ? *std::exchange(spare_, std::nullopt) : Worker(context_);
}

void WorkerSupply::retire(Worker worker) {
    if (worker.is_stuck()) {
        worker.leak();
        context_.keep_for_good();
    } else {
        retired_.push_back(std::move(worker));
    }
}

void WorkerSupply::tidy() {
    // Create the spare first, so that it cannot reuse an old worker's ports and descriptors, which peers may
    // still use to address the old worker.
    if (keeps_spare_ && !spare_) spare_.emplace(context_);
    retired_.clear();
}

}  // namespace rankrun::comm
