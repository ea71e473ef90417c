// Tagged point-to-point sends and receives, both blocking and non-blocking.

#include <fmt/core.h>

#include "communicator_state.hpp"
#include "transfer.hpp"

namespace rankrun {
namespace {

constexpr auto kForUcx = comm::Staged::When::ucx_needs_it;

[[noreturn, gnu::noinline]] void reject_tag(int tag) {
    throw InvalidArgument(fmt::format("{} is not a tag; tags are from 0 up", tag));
}

void check_send(const comm::Session& session, int peer, int tag) {
    session.check_rank(peer);
    if (tag < 0) reject_tag(tag);
}

void check_receive(const comm::Session& session, int peer, int tag) {
    check_send(session, peer == kAnySource ? 0 : peer, tag == kAnyTag ? 0 : tag);
}

}  // namespace

// A short message takes only 150 ns, so call overhead matters. send() and recv() are therefore flattened, and
// the functions off their fast path are marked noinline.
[[gnu::flatten]] void Communicator::send(int peer, int tag, ConstBuffer data, const TimeLimit& limit) {
    const State& self = state();
    comm::Session& session = self.live_session();
    check_send(session, peer, tag);
    const comm::Staged staged(self.gpu.get(), data, kForUcx);
    const comm::PostedSend posted =
        comm::post_send(session, comm::Traffic::message, peer, tag, staged.load());
    if (posted.is_complete()) return;
    comm::Transfer transfer(session);
    transfer.adopt(posted);
    comm::Deadline deadline = self.deadline(limit, "send");
    transfer.wait(deadline);
}

[[gnu::flatten]] Status Communicator::recv(int peer, int tag, Buffer data, const TimeLimit& limit) {
    const State& self = state();
    comm::Session& session = self.live_session();
    check_receive(session, peer, tag);
    const comm::Staged staged(self.gpu.get(), data, kForUcx);
    comm::Transfer transfer(session);
    transfer.receive(comm::Traffic::message, peer, tag, staged.bytes());
    comm::Deadline deadline = self.deadline(limit, "recv");
    Status status;
    try {
        status = transfer.wait(deadline);
    } catch (const Timeout&) {
        if (transfer.cancel()) throw;
        // The message has started to arrive and would be lost if the receive were abandoned, so wait longer.
        deadline = {self.close_timeout, "recv"};
        status = transfer.wait(deadline);
    }
    staged.store(status.bytes);
    return status;
}

void Communicator::progress() {
    ucp_worker_progress(state().live_session().worker());
}

struct Request::State {
    State(comm::Session& session, std::shared_ptr<comm::Gpu> its_gpu, std::span<const std::byte> data)
        : gpu(std::move(its_gpu)), staged(gpu.get(), data, kForUcx), transfer(session) {}

    ~State() {
        if (transfer.is_over() || transfer.cancel() || std::uncaught_exceptions() > exceptions_at_start)
            return;
        try {
            comm::Deadline deadline(close_timeout, "~Request");
            transfer.wait(deadline);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if it matters, the next call throws
        }
    }

    Status finish(comm::Deadline deadline) {
        transfer.check_session();
        const Status status = transfer.wait(deadline);
        if (std::exchange(must_store, false)) staged.store(status.bytes);
        return status;
    }

    std::shared_ptr<comm::Gpu> gpu;
    comm::Staged staged;
    comm::Transfer transfer;
    std::chrono::milliseconds timeout{};
    std::chrono::milliseconds close_timeout{};
    bool must_store = false;
    int exceptions_at_start = std::uncaught_exceptions();
};

Request Communicator::isend(int peer, int tag, ConstBuffer data) {
    const State& self = state();
    check_send(self.live_session(), peer, tag);
    auto request = std::make_unique<Request::State>(*self.session, self.gpu, data);
    request->timeout = self.timeout;
    request->close_timeout = self.close_timeout;
    request->transfer.adopt(
        comm::post_send(*self.session, comm::Traffic::message, peer, tag, request->staged.load()));
    return Request(std::move(request));
}

Request Communicator::irecv(int peer, int tag, Buffer data) {
    const State& self = state();
    check_receive(self.live_session(), peer, tag);
    auto request = std::make_unique<Request::State>(*self.session, self.gpu, data);
    request->timeout = self.timeout;
    request->close_timeout = self.close_timeout;
    request->must_store = true;
    request->transfer.receive(comm::Traffic::message, peer, tag, request->staged.bytes());
    return Request(std::move(request));
}

Request::Request(std::unique_ptr<State> state) : state_(std::move(state)) {}
Request::Request(Request&&) noexcept = default;
Request& Request::operator=(Request&&) noexcept = default;
Request::~Request() = default;

Request::State& Request::state() const {
    if (!state_) throw InvalidArgument("the request was moved from");
    return *state_;
}

bool Request::test() {
    if (!state().transfer.test()) return false;
    wait();
    return true;
}

Status Request::wait(TimeLimit limit) {
    return state().finish({limit.value_or(state().timeout), "wait"});
}

bool Request::cancel() {
    return state().transfer.cancel();
}

}  // namespace rankrun
