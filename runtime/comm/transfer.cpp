#include "transfer.hpp"

#include <fmt/core.h>

#include "ucx/log.hpp"

namespace rankrun::comm {
namespace {

// Every transport copies a message of up to this many bytes, so the receiver never reads it from the sender's
// buffer.
constexpr std::size_t kAlwaysCopied = 64;

}  // namespace

void Transfer::start(ucs_status_ptr_t request) {
    const bool pending = UCS_PTR_IS_PTR(request);
    request_ = pending ? request : nullptr;
    status_ = pending ? UCS_INPROGRESS : UCS_PTR_RAW_STATUS(request);
}

void Transfer::adopt(const PostedSend& send) {
    kind_ = Kind::send;
    result_ = send.message;
    start(send.request);
}

void Transfer::receive(Traffic traffic, int peer, int tag, std::span<std::byte> data) {
    Session& owner = session();
    kind_ = Kind::receive;
    result_ = {peer, tag, 0};
    capacity_ = data.size();
    const Match match = make_match(traffic, owner.roster().epoch, peer, tag);
    // Always ask for a request. Without one, UCX 1.13 reports nothing about a message that is received
    // immediately.
    ucp_request_param_t params;  // uninitialized: UCX reads only the fields in the mask
    params.op_attr_mask =
        UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    params.user_data = &arrival_;
    params.cb.recv = [](void*, ucs_status_t status, const ucp_tag_recv_info_t* info, void* arrival) {
        *static_cast<Arrival*>(arrival) = {status, *info};
    };
    arrival_.status = UCS_INPROGRESS;
    start(ucp_tag_recv_nbx(owner.worker(), data.data(), data.size(), match.tag, match.mask, &params));
}

void Transfer::adopt(ucs_status_ptr_t request, int peer) {
    kind_ = Kind::other;
    result_ = {peer, 0, 0};
    start(request);
}

bool Transfer::poll() {
    const ucp_tag_recv_info_t& info = arrival_.info;
    status_ = kind_ == Kind::receive ? arrival_.status : ucp_request_check_status(request_);
    if (status_ == UCS_INPROGRESS) return false;
    ucp_request_free(std::exchange(request_, nullptr));
    if (kind_ != Kind::receive || (status_ != UCS_OK && status_ != UCS_ERR_MESSAGE_TRUNCATED)) return true;

    result_ = {source_of(info.sender_tag), user_tag_of(info.sender_tag), info.length};
    LinkCounters& counters = session().links()[result_.peer].counters;
    ++counters.messages_received;
    if (status_ == UCS_OK) counters.bytes_received += info.length;
    if (info.length > kAlwaysCopied) check_not_retracted();
    return true;
}

[[gnu::noinline]] void Transfer::check_not_retracted() {
    Links& links = session().links();
    links.watch(result_.peer);
    if (!links.sends_retracted(result_.peer)) return;
    links.consult_beacon(result_.peer);
    status_ = UCS_ERR_CONNECTION_RESET;
}

bool Transfer::test() {
    Session& owner = session();
    owner.check();
    if (!is_over()) ucp_worker_progress(owner.worker());
    return is_over();
}

Status Transfer::wait(Deadline& deadline) {
    Session& owner = session();
    if (!is_over()) {
        Waiter waiter(owner, deadline, result_.peer);
        while (!waiter.turn() || !poll()) continue;
    }
    if (status_ != UCS_OK) [[unlikely]] {
        throw_failure(deadline);
    }
    return result_;
}

[[gnu::noinline]] void Transfer::throw_failure(Deadline& deadline) {
    Session& owner = session();
    const int peer = result_.peer;
    if (cancelled_) throw Interrupted("the request was cancelled");
    if (status_ == UCS_ERR_MESSAGE_TRUNCATED) {
        throw Truncated(fmt::format("{} sent more than the {} bytes that rank {} has room for in {}",
                                    owner.roster().name(peer), capacity_, owner.roster().rank,
                                    deadline.activity()));
    }
    const std::string reason = ucs_status_string(status_) + take_ucx_complaint();
    const bool is_local = status_ == UCS_ERR_NO_MEMORY || status_ == UCS_ERR_INVALID_PARAM ||
                          status_ == UCS_ERR_UNSUPPORTED || peer == owner.roster().rank;
    if (is_local) throw Error(fmt::format("UCX failed in {}: {}", deadline.activity(), reason));
    if (peer < 0) throw_for_unknown_link(owner, reason, deadline);
    owner.links().fail(peer, reason);
    throw_for_failed_link(owner, peer, deadline);
}

[[gnu::noinline]] bool Transfer::cancel() {
    if (kind_ != Kind::receive || is_over()) return cancelled_;
    ucp_request_cancel(session().worker(), request_);
    // If a network card does the tag matching, a cancellation completes only as the worker progresses.
    for (int turn = 0; turn < 100 && !is_over(); ++turn) ucp_worker_progress(session().worker());
    cancelled_ = status_ == UCS_ERR_CANCELED;
    return cancelled_;
}

[[gnu::noinline]] void Transfer::give_up() noexcept {
    Session& owner = session();
    cancel();
    const int peer = result_.peer;
    // The peer has exited, so it cannot mistake a closed link for a failure. Close only that link, and keep
    // the session.
    if (!is_over() && peer >= 0 && owner.has_finished(peer)) {
        const MutedUcxLog muted;
        owner.links().sever(peer);
        for (int turn = 0; turn < 100 && !is_over(); ++turn) ucp_worker_progress(owner.worker());
    }
    if (!is_over()) owner.abandon("a transfer was given up that could not be cancelled");
}

void Transfer::withdraw() noexcept {
    if (kind_ == Kind::receive && under_way()) ucp_request_cancel(session().worker(), request_);
}

std::optional<HandleOwner::UnderWay> Transfer::under_way() const noexcept {
    if (request_ == nullptr || ucp_request_check_status(request_) != UCS_INPROGRESS) return std::nullopt;
    return UnderWay{result_.peer, kind_ == Kind::send};
}

void Transfer::release_handles() noexcept {
    if (request_ != nullptr) ucp_request_free(std::exchange(request_, nullptr));
}

}  // namespace rankrun::comm
