// The communicator library: messages, collectives, one-sided access and failure recovery among the ranks of a
// job, over UCX. Start with Communicator::connect().
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "rankrun/bootstrap.hpp"
#include "rankrun/comm/buffer.hpp"
#include "rankrun/comm/device.hpp"
#include "rankrun/comm/errors.hpp"
#include "rankrun/comm/link.hpp"
#include "rankrun/comm/registered_memory.hpp"
#include "rankrun/comm/request.hpp"

struct ucp_context;
struct ucp_worker;
struct ucp_ep;

namespace rankrun {

enum class Waiting {
    automatic,  ///< spin if this rank has a core to itself, and otherwise yield
    spin,
    yield,
};

struct CommunicatorOptions {
    /// The time limit of each blocking call that is not given its own.
    std::chrono::milliseconds timeout = std::chrono::minutes(10);
    /// How long close() and the destructor wait for outgoing data to be flushed.
    std::chrono::milliseconds close_timeout = std::chrono::seconds(10);
    /// Whether a blocked call spins or yields the core. In every mode, a long wait ends up sleeping.
    Waiting waiting = Waiting::automatic;
    /// If false, the CUDA driver is not loaded, and all buffers must be host memory.
    bool use_cuda = true;
    /// The ordinal of the CUDA device to use. Overrides RANKRUN_DEVICE.
    std::optional<int> device;
    bootstrap::Options bootstrap;
    /// If true, a peer's address is fetched when its link is first used, not in connect().
    /// RANKRUN_DIRECT_MODEX=1 does the same. Only has an effect under rankrun, without shrink or respawn.
    bool direct_modex = false;
    /// Called about ten times a second during any wait. If it returns true, the call throws Interrupted, with
    /// the same consequences as a Timeout.
    std::function<bool()> interrupted;
};

/// A rank's connection to the other ranks of its job.
///
/// Any thread may use a communicator, but only one at a time. That includes the requests and registered
/// memory that came from it. All ranks must call the collectives in the same order, with the same sizes.
class Communicator {
public:
    using Options = CommunicatorOptions;
    using Callback = std::function<void(Communicator&)>;

    /// Joins the job: selects this rank's GPU, picks the bootstrap backend and exchanges UCX addresses.
    /// Collective.
    static Communicator connect(const Options& options = {});
    Communicator(Communicator&&) noexcept;
    Communicator& operator=(Communicator&&) noexcept;
    ~Communicator();
    /// Flushes outgoing data for at most Options::close_timeout, and leaves the job. Not collective. The
    /// destructor normally calls this.
    void close() noexcept;
    /// Leaves the job immediately, without a flush, as a failing rank should. The destructor calls this
    /// instead of close() while an exception unwinds.
    void abandon() noexcept;

    int rank() const;
    int size() const;
    /// Returns the number of hosts that the ranks run on.
    int nodes() const;
    /// Returns the name of the bootstrap backend, or "launcher" if this rank joined during a recovery.
    std::string_view backend() const;
    /// Returns the ranks in the order of the ring that the collectives use.
    std::span<const int> ring() const;
    bool spins() const;
    std::optional<Device> device() const;
    /// Waits for the work on all streams of the device that `memory` is on, or else of device(). Throws
    /// CudaError if there is no device, and Timeout if the work takes too long.
    void synchronize_device(ConstBuffer memory = {}, TimeLimit limit = {});
    std::chrono::milliseconds timeout() const;
    void set_timeout(std::chrono::milliseconds timeout);

    // Point-to-point messages. Tags are 0 or greater. Messages from one peer that match the same receive
    // arrive in the order in which they were sent.

    /// Sends a message, and returns when `data` may be reused. That may be only after the peer has started to
    /// receive it.
    void send(int peer, int tag, ConstBuffer data, const TimeLimit& limit = {});
    /// Receives a message, which may be shorter than `data`. `peer` may be kAnySource, and `tag` kAnyTag.
    Status recv(int peer, int tag, Buffer data, const TimeLimit& limit = {});
    [[nodiscard]] Request isend(int peer, int tag, ConstBuffer data);
    [[nodiscard]] Request irecv(int peer, int tag, Buffer data);
    /// Makes progress on pending transfers without blocking, including peers' puts and gets to this rank.
    void progress();

    // Collectives.

    void barrier(TimeLimit limit = {});
    void broadcast(int root, Buffer data, TimeLimit limit = {});
    /// Gathers every rank's `mine` into `all`, in rank order. `all` must be size() times as long as `mine`.
    /// `mine` may be this rank's own block of `all`.
    void allgather(ConstBuffer mine, Buffer all, TimeLimit limit = {});
    /// Sends block r of `out` to rank r, and receives block r of `in` from rank r. The buffers must not
    /// overlap.
    void alltoall(ConstBuffer out, Buffer in, TimeLimit limit = {});
    /// Reduces `values` element by element over all ranks. Every rank gets a bit-identical result. `values`
    /// and `results` may be the same memory. Integer sums wrap around on overflow.
    void allreduce(ConstBuffer values, Buffer results, NumberType type, Reduce op, TimeLimit limit = {});
    template <PlainRange In, PlainRange Out>
    requires Reducible<ElementOf<Out>> && std::is_same_v < const ElementOf<In>,
    const ElementOf < Out >>
        void allreduce(const In& values, Out&& results, Reduce op, TimeLimit limit = {}) {
        allreduce(values, results, NumberType::of<ElementOf<Out>>(), op, limit);
    }
    template <Reducible T>
    [[nodiscard]] T allreduce(T value, Reduce op, TimeLimit limit = {}) {
        allreduce(std::span(&value, 1), std::span(&value, 1), op, limit);
        return value;
    }
    /// Makes `memory` accessible to the other ranks' puts and gets. Collective. Sizes may differ between
    /// ranks.
    [[nodiscard]] RegisteredMemory register_memory(Buffer memory, TimeLimit limit = {});

    // Links. The link to a peer connects when it is first used, or in connect_all().

    void connect_all();
    /// Flushes and closes the link to `peer`. The link reconnects when it is next used.
    void disconnect(int peer, TimeLimit limit = {});
    LinkInfo link(int peer) const;
    /// Returns one line of text per peer, with the link's state, transport and counters.
    std::string describe_links() const;
    /// The UCX handles, for your own UCX code, which must keep the top bit of its tags clear. The worker is
    /// valid until recover() has run the before_recovery callbacks. Ask for an endpoint again after
    /// disconnect() or any exception.
    ucp_context* ucx_context() const;
    ucp_worker* ucx_worker();
    ucp_ep* ucx_endpoint(int peer);

    // Recovery. An epoch is a period with a fixed set of ranks. A failure ends it, calls then throw Revoked,
    // and recover() enters the next epoch and renumbers the ranks. A "launch rank" is the rank that a process
    // was started with, and never changes.

    /// Returns whether the job runs under `--on-failure shrink` or `respawn`.
    bool can_recover() const;
    /// Returns whether this process replaces a failed rank. A replacement has none of that rank's state.
    bool is_replacement() const;
    std::uint32_t epoch() const;
    /// Returns the launch rank of each current rank, in ascending order. Rank 0, the leader, is therefore the
    /// member with the lowest launch rank.
    std::span<const int> members() const;
    int launch_rank() const;
    bool is_leader() const { return rank() == 0; }
    /// Waits for the other surviving ranks, and moves this communicator to the next epoch.
    Communicator& recover(TimeLimit limit = {});
    /// Returns whether every rank passed true. Collective. Either all surviving ranks get the result, or all
    /// get Revoked.
    [[nodiscard]] bool agree(bool yes, TimeLimit limit = {});
    /// These register callbacks that recover() runs, in the order of registration: before it leaves the old
    /// epoch, and after it has entered the new one. If an after_recovery callback throws Revoked because of
    /// another failure, recover() starts over.
    void before_recovery(Callback callback);
    void after_recovery(Callback callback);
    /// Sets a watchdog: unless this is called again within `within`, the launcher kills this rank as hung. A
    /// rank that is blocked in a communicator call gets twice the time, so that the rank that it waits for is
    /// killed first. Zero turns the watchdog off. Without a launcher, this does nothing.
    void expect_progress(std::chrono::milliseconds within);

private:
    struct State;
    explicit Communicator(std::unique_ptr<State> state);
    State& state() const;
    std::unique_ptr<State> state_;
};

}  // namespace rankrun
