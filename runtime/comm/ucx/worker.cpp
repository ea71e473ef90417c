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
    check_ucx(ucp_worker_get_efd(worker, &event_fd_), "cannot watch a UCX worker");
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

// UCX 1.13, if built with assertions as Debian's is, aborts when it closes an endpoint on which its own
// handshake is still queued. A flush shows any queue on TCP, and arming shows any on shared memory.
bool Worker::is_safe_to_close() const {
    if (!std::string_view(ucp_get_version_string()).starts_with("1.13.")) return true;
    constexpr int kMostRounds = 64;  // to take in the messages that have arrived, which also prevent arming
    for (int round = 0; ucp_worker_arm(get()) != UCS_OK; ++round) {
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
    // In this order, the spare cannot get the ports and descriptors by which peers still know an old worker.
    if (keeps_spare_ && !spare_) spare_.emplace(context_);
    retired_.clear();
}

}  // namespace rankrun::comm
