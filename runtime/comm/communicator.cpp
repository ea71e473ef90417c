// The Communicator's methods for connecting and closing, its accessors, and its methods for links.

#include <fmt/core.h>
#include <pthread.h>
#include <future>
#include <thread>

#include "communicator_state.hpp"
#include "os/environment.hpp"
#include "shutdown.hpp"
#include "transfer.hpp"

namespace rankrun {

unsigned comm::fork_depth = 0;

Communicator::State::State(const Options& options, std::unique_ptr<comm::LauncherChannel> launcher)
    : timeout(options.timeout),
      close_timeout(options.close_timeout),
      gpu(options.use_cuda ? comm::Gpu::select(options.device) : nullptr),
      membership(std::move(launcher), options.waiting, options.interrupted) {
    if (gpu) gpu->set_ucx_moves_memory(membership.context().moves_cuda_memory());
    session = membership.enter_first(
        options.bootstrap,
        options.direct_modex || os::Environment::current().text("RANKRUN_DIRECT_MODEX") == "1");
}

Communicator Communicator::connect(const Options& options) {
    if (options.device && !options.use_cuda) throw InvalidArgument("a device is given, but use_cuda is off");
    [[maybe_unused]] static const int counts_forks =
        ::pthread_atfork(nullptr, nullptr, [] { ++comm::fork_depth; });
    // Connect to the launcher first, so that heartbeats are sent while CUDA and UCX start.
    auto launcher = comm::LauncherChannel::open(options.bootstrap.timeout);
    return Communicator(std::make_unique<State>(options, std::move(launcher)));
}

Communicator::Communicator(std::unique_ptr<State> state) : state_(std::move(state)) {}

Communicator::Communicator(Communicator&&) noexcept = default;

Communicator& Communicator::operator=(Communicator&& other) noexcept {
    if (this != &other) {
        close();
        state_ = std::move(other.state_);
    }
    return *this;
}

Communicator::~Communicator() {
    // If an exception is unwinding, the rank has failed, so it must not tell the launcher that it left
    // cleanly.
    if (state_ && std::uncaught_exceptions() <= state_->exceptions_at_start) close();
    abandon();
}

void Communicator::close() noexcept {
    if (!state_ || state_->is_inherited()) return abandon();
    comm::LauncherChannel* const launcher = state_->membership.launcher();
    if (launcher != nullptr) launcher->expect_progress({});
    state_->membership.keep_no_spare();
    try {
        comm::flush_before_closing(*state_->session, {state_->close_timeout, "close"});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the peers learn it from the broken links
    }
    if (launcher != nullptr) launcher->send(control::Leave{});
    state_.reset();
}

void Communicator::abandon() noexcept {
    // A forked child leaks the state, because destroying it would close resources that the parent still uses.
    if (state_ && state_->is_inherited()) std::ignore = state_.release();
    state_.reset();
}

int Communicator::rank() const {
    return state().session->roster().rank;
}

int Communicator::size() const {
    return state().session->roster().size();
}

int Communicator::nodes() const {
    return state().session->roster().nodes;
}

std::string_view Communicator::backend() const {
    return state().membership.backend();
}

std::span<const int> Communicator::ring() const {
    return state().session->roster().ring;
}

bool Communicator::spins() const {
    return state().session->spins();
}

std::optional<Device> Communicator::device() const {
    return state().gpu ? state().gpu->device() : std::nullopt;
}

void Communicator::synchronize_device(ConstBuffer memory, TimeLimit limit) {
    if (!device()) {
        const std::string& problem = comm::cuda::problem();
        throw CudaError("cannot use CUDA memory: " +
                        (problem.empty() ? "the communicator was given no device" : problem));
    }
    state().gpu->enter();
    const comm::cuda::ContextHandle own = comm::cuda::context_of(memory.data());
    // CUDA's wait has no time limit, so it runs in a thread that can be left behind.
    std::packaged_task<void()> wait([context = own != nullptr ? own : comm::cuda::current_context()] {
        comm::cuda::set_current_context(context);
        comm::cuda::synchronize();
    });
    std::future<void> done = wait.get_future();
    std::thread(std::move(wait)).detach();
    comm::Deadline deadline = state().deadline(limit, "synchronize_device");
    while (done.wait_until(std::chrono::system_clock::now() + std::chrono::milliseconds(20)) !=
           std::future_status::ready) {
        if (state().session->interrupted()) throw Interrupted("the wait for the GPU was interrupted");
        if (deadline.passed(comm::Clock::now()))
            throw Timeout(
                fmt::format("rank {} waited {} s for the work on its GPU", rank(), deadline.seconds()));
    }
    done.get();
}

std::chrono::milliseconds Communicator::timeout() const {
    return state().timeout;
}

void Communicator::set_timeout(std::chrono::milliseconds timeout) {
    state().timeout = timeout;
}

namespace {

ucp_ep_h connected_endpoint(comm::Session& session, int peer, comm::Deadline deadline) {
    session.check_rank(peer);
    ucp_ep_h endpoint = session.links().endpoint(peer);
    if (endpoint == nullptr) comm::throw_for_failed_link(session, peer, deadline);
    return endpoint;
}

}  // namespace

void Communicator::connect_all() {
    comm::Session& session = state().live_session();
    for (int steps = 1; steps < size(); ++steps) {
        connected_endpoint(session, session.roster().along_ring(steps), state().deadline({}, "connect_all"));
    }
}

void Communicator::disconnect(int peer, TimeLimit limit) {
    comm::Session& session = state().live_session();
    session.check_rank(peer);
    comm::Deadline deadline = state().deadline(limit, "disconnect");
    // Wait for pending sends first: closing the endpoint would cancel those that have no matching receive
    // yet.
    for (comm::Waiter waiter(session, deadline, peer); session.has_sends_under_way(peer);) waiter.turn();
    comm::Transfer closing(session);
    closing.adopt(session.links().close(peer), peer);
    closing.wait(deadline);
}

LinkInfo Communicator::link(int peer) const {
    state().session->check_rank(peer);
    return state().session->links().info(peer);
}

std::string Communicator::describe_links() const {
    return state().session->links().describe();
}

ucp_context* Communicator::ucx_context() const {
    return state().membership.context().get();
}

ucp_worker* Communicator::ucx_worker() {
    return state().live_session().worker();
}

ucp_ep* Communicator::ucx_endpoint(int peer) {
    return connected_endpoint(state().live_session(), peer, state().deadline({}, "ucx_endpoint"));
}

}  // namespace rankrun
