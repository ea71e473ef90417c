// A Transfer tracks one UCX request from posting to completion. It allocates no memory, so a blocking call
// can keep it on the stack.
#pragma once

#include "rankrun/comm/request.hpp"
#include "session.hpp"
#include "tags.hpp"
#include "waiter.hpp"

namespace rankrun::comm {

/// A send that has been posted to UCX. A short send usually completes immediately, and then needs no
/// Transfer.
struct PostedSend {
    ucs_status_ptr_t request;
    Status message;
    bool is_complete() const { return request == nullptr; }
};

[[nodiscard]] inline PostedSend post_send(Session& session, Traffic traffic, int peer, int tag,
                                          std::span<const std::byte> data) {
    static constexpr ucp_request_param_t kPlain{};
    ucp_ep_h endpoint = session.links().endpoint(peer);
    const std::uint64_t full_tag = make_tag(traffic, session.roster().epoch, session.roster().rank, tag);
    const ucs_status_ptr_t request =
        endpoint == nullptr ? UCS_STATUS_PTR(UCS_ERR_UNREACHABLE)
                            : ucp_tag_send_nbx(endpoint, data.data(), data.size(), full_tag, &kPlain);
    LinkCounters& counters = session.links()[peer].counters;
    ++counters.messages_sent;
    counters.bytes_sent += data.size();
    return {request, {peer, tag, data.size()}};
}

class Transfer final : public HandleOwner {
public:
    explicit Transfer(Session& owner) : HandleOwner(owner) {}
    /// Cancels a pending request, or abandons the session if the request cannot be cancelled.
    ~Transfer() override {
        if (request_ != nullptr) give_up();
    }

    // adopt() or receive() gives the Transfer its request. It can take another once wait() has returned.
    void adopt(const PostedSend& send);
    void receive(Traffic traffic, int peer, int tag, std::span<std::byte> data);
    /// Adopts the request of a put, a get, a flush or a close.
    void adopt(ucs_status_ptr_t request, int peer);

    bool is_over() { return request_ == nullptr || poll(); }
    void check_session() const { session().check(); }
    /// Like is_over(), but first checks the session and progresses the worker once.
    bool test();
    /// Waits for completion, and throws if the transfer failed.
    Status wait(Deadline& deadline);
    /// Tries to cancel, and returns whether the transfer is cancelled. Only a receive that has not matched a
    /// message can be.
    bool cancel();

private:
    enum class Kind { send, receive, other };
    /// The result of a receive. UCX's callback writes it, which is faster than querying the request. Freeing
    /// the request cancels the callback.
    struct Arrival {
        ucs_status_t status;
        ucp_tag_recv_info_t info;
    };

    void start(ucs_status_ptr_t request);
    bool poll();
    void check_not_retracted();
    void give_up() noexcept;
    [[noreturn]] void throw_failure(Deadline& deadline);
    void withdraw() noexcept override;
    std::optional<UnderWay> under_way() const noexcept override;
    void release_handles() noexcept override;

    void* request_ = nullptr;
    Kind kind_ = Kind::other;
    ucs_status_t status_ = UCS_OK;
    bool cancelled_ = false;
    std::size_t capacity_ = 0;
    Status result_;
    Arrival arrival_{};
};

}  // namespace rankrun::comm
