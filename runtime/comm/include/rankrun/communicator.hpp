// Messages, collectives and recovery among the ranks of a job, over UCX.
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
    automatic,  ///< spin if this rank has a core to itself, else yield
    spin,
    yield,
};

struct CommunicatorOptions {
    std::chrono::milliseconds timeout = std::chrono::minutes(10);  ///< for each wait that is given no limit
    std::chrono::milliseconds close_timeout = std::chrono::seconds(10);  ///< for the last flush
    Waiting waiting = Waiting::automatic;  ///< either way, a wait that lasts goes to sleep
    bool use_cuda = true;                  ///< false: leave the driver alone; all buffers are host memory
    std::optional<int> device;             ///< the CUDA ordinal, in place of RANKRUN_DEVICE
    bootstrap::Options bootstrap;
    /// Fetch a peer's address at its link's first use. RANKRUN_DIRECT_MODEX=1 does the same.
    bool direct_modex = false;
    /// Asked about ten times a second in any wait. True throws Interrupted, which ends a call as Timeout
    /// does.
    std::function<bool()> interrupted;
};

/// One thread at a time may use a communicator and the requests and registered memory that came from it;
/// any thread may be that one. All ranks call the collectives in the same order, with the same sizes.
class Communicator {
public:
    using Options = CommunicatorOptions;
    using Callback = std::function<void(Communicator&)>;

    /// Selects this rank's GPU, picks the bootstrap backend and exchanges UCX addresses. Collective.
    static Communicator connect(const Options& options = {});
    Communicator(Communicator&&) noexcept;
    Communicator& operator=(Communicator&&) noexcept;
    ~Communicator();
    /// Flushes, for Options::close_timeout at most, and leaves. Not collective. The destructor does this too.
    void close() noexcept;
    /// Leaves at once, as a rank that is failing. The destructor does this while an exception unwinds.
    void abandon() noexcept;

    int rank() const;
    int size() const;
    /// How many hosts the ranks are on.
    int nodes() const;
    /// The bootstrap backend's name, or "launcher" if this rank joined in a recovery.
    std::string_view backend() const;
    /// The ranks in the order of the collectives' ring.
    std::span<const int> ring() const;
    bool spins() const;
    std::optional<Device> device() const;
    /// Waits for the work on all of device()'s streams. Throws CudaError if there is no device.
    void synchronize_device();
    std::chrono::milliseconds timeout() const;
    void set_timeout(std::chrono::milliseconds timeout);

    // Messages. Tags are from 0 up. Those from one peer that match one receive arrive in order.

    /// Returns when `data` may be reused, which may be only after the peer has begun to receive.
    void send(int peer, int tag, ConstBuffer data, const TimeLimit& limit = {});
    /// Takes kAnySource and kAnyTag, and a message that is shorter than `data`.
    Status recv(int peer, int tag, Buffer data, const TimeLimit& limit = {});
    [[nodiscard]] Request isend(int peer, int tag, ConstBuffer data);
    [[nodiscard]] Request irecv(int peer, int tag, Buffer data);
    /// Moves messages along without waiting, such as the puts and gets that are aimed at this rank.
    void progress();

    // Collectives.

    void barrier(TimeLimit limit = {});
    void broadcast(int root, Buffer data, TimeLimit limit = {});
    /// `all` takes size() blocks as long as `mine`, which may be this rank's block of it.
    void allgather(ConstBuffer mine, Buffer all, TimeLimit limit = {});
    /// Block r of `out` goes to rank r, and block r of `in` comes from it. The two must not overlap.
    void alltoall(ConstBuffer out, Buffer in, TimeLimit limit = {});
    /// Every rank gets the same bits. `values` and `results` may be the same memory. Integer sums wrap.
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
    /// Opens `memory` to the others' puts and gets. Sizes may differ between ranks.
    [[nodiscard]] RegisteredMemory register_memory(Buffer memory, TimeLimit limit = {});

    // Links. A link connects at its first use.

    void connect_all();
    /// Flushes and closes a link. Its next use connects it again.
    void disconnect(int peer, TimeLimit limit = {});
    LinkInfo link(int peer) const;
    /// A line for each peer: its state, transport and counters.
    std::string describe_links() const;
    /// For your own UCX code, which must keep the top bit of its tags clear. The worker lasts until recover()
    /// has run the before_recovery callbacks. Ask for an endpoint again after disconnect() or any exception.
    ucp_context* ucx_context() const;
    ucp_worker* ucx_worker();
    ucp_ep* ucx_endpoint(int peer);

    // Recovery.

    /// The job runs under `--on-failure shrink` or `respawn`.
    bool can_recover() const;
    /// This process stands in for one that failed, and has none of its state.
    bool is_replacement() const;
    std::uint32_t epoch() const;
    /// The launch rank of each rank, ascending. So rank 0 is the leader: the lowest that lives.
    std::span<const int> members() const;
    int launch_rank() const;
    bool is_leader() const { return rank() == 0; }
    /// Waits for the other survivors, and turns this into the next epoch's communicator.
    Communicator& recover(TimeLimit limit = {});
    /// Whether every rank said yes. Collective. Either all survivors get the verdict, or all get Revoked.
    [[nodiscard]] bool agree(bool yes, TimeLimit limit = {});
    /// recover() runs these, in the order given, before it leaves an epoch and after it has entered one.
    /// If an after_recovery callback meets another failure, recover() starts over.
    void before_recovery(Callback callback);
    void after_recovery(Callback callback);
    /// Promises the next such call within `within`; if none comes, the launcher kills this rank as hung.
    /// A rank that waits in the communicator gets twice the time, so that the one it waits for goes first.
    /// Zero withdraws the promise. Without a launcher this does nothing.
    void expect_progress(std::chrono::milliseconds within);

private:
    struct State;
    explicit Communicator(std::unique_ptr<State> state);
    State& state() const;
    std::unique_ptr<State> state_;
};

}  // namespace rankrun
