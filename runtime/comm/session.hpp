// A Session is one epoch of a communicator: its UCX worker, its links and all transfers in progress on them.
//
// UCX cannot cancel a send, or a receive that has matched a message. When such a transfer must be given up,
// or the epoch is revoked, the whole session is abandoned: the busy links are closed by force, and the worker
// is never progressed again. The program can therefore reuse its buffers as soon as it catches the exception.
// Every later call on the session throws.
#pragma once

#include <atomic>
#include <exception>
#include <optional>
#include <vector>

#include "beacon.hpp"
#include "launcher_channel.hpp"
#include "links.hpp"
#include "roster.hpp"
#include "ucx/worker.hpp"

namespace rankrun::comm {

class Session;

/// The base of objects that hold UCX handles of a session. The program may keep one after the session has
/// ended, so the session makes each release its handles first.
class HandleOwner {
public:
    struct UnderWay {
        int peer;  ///< negative if it could be any peer
        bool is_send;
    };

    HandleOwner(const HandleOwner&) = delete;
    HandleOwner& operator=(const HandleOwner&) = delete;

protected:
    explicit HandleOwner(Session& session);
    virtual ~HandleOwner();
    /// Cancels the operation, if it can be cancelled.
    virtual void withdraw() noexcept {}
    virtual std::optional<UnderWay> under_way() const noexcept { return std::nullopt; }
    virtual void release_handles() noexcept = 0;
    /// Returns the session. If the session has ended, throws the exception that ended it.
    Session& session() const {
        if (session_ == nullptr) std::rethrow_exception(why_ended_);
        return *session_;
    }

private:
    friend class Session;
    Session* session_;
    std::size_t slot_;
    std::exception_ptr why_ended_;
};

class Session {
public:
    /// The objects that a session uses and that outlive its epoch.
    struct Surroundings {
        WorkerSupply& workers;
        Beacon& beacon;
        LauncherChannel* launcher;  ///< null if there is no launcher
        AddressOf address_of;       ///< fetches a UCX address that a PeerAddress lacks
        const std::function<bool()>& interrupted;
    };

    Session(Surroundings surroundings, Worker worker, Roster roster, std::optional<bool> spin);
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session();

    const Roster& roster() const { return roster_; }
    Links& links() { return links_; }
    ucp_worker_h worker() const { return worker_.get(); }
    bool has_events() const { return worker_.has_events(); }
    int event_fd() const { return worker_.event_fd(); }
    ucp_context_h context() const { return surroundings_.workers.context().get(); }
    LauncherChannel* launcher() const { return surroundings_.launcher; }
    bool spins() const { return spins_; }
    bool interrupted() const { return surroundings_.interrupted(); }
    int next_collective() { return static_cast<int>(collectives_++ & 0x7fffffff); }

    /// Throws if the session has ended. Every communicator operation starts with this check.
    void check() {
        if (fault_ || attention_->load(std::memory_order_relaxed)) [[unlikely]] {
            attend();
        }
    }
    void check_rank(int peer) const {
        if (peer < 0 || peer >= size_) [[unlikely]] {
            reject_rank(peer);
        }
    }
    bool has_finished(int peer) const;
    bool has_sends_under_way(std::optional<int> to = {}) const;

    /// Ends the session. Later calls throw `reason`. Does nothing if the session has already ended.
    void abandon(const std::exception_ptr& reason) noexcept;
    /// The same, with an error that reads "the communicator is unusable since `cause`".
    void abandon(const char* cause) noexcept;

private:
    friend class HandleOwner;
    void attend();
    void stop_transfers() noexcept;
    [[noreturn]] void reject_rank(int peer) const;

    Surroundings surroundings_;
    Worker worker_;
    Roster roster_;
    int size_;
    Links links_;
    bool spins_;
    std::uint32_t collectives_ = 0;
    const std::atomic<bool>* attention_;
    std::exception_ptr fault_;
    std::vector<HandleOwner*> owners_;
};

inline HandleOwner::HandleOwner(Session& session) : session_(&session), slot_(session.owners_.size()) {
    session.owners_.push_back(this);
}

inline HandleOwner::~HandleOwner() {
    if (session_ == nullptr) return;
    std::vector<HandleOwner*>& owners = session_->owners_;
    owners[slot_] = owners.back();
    owners[slot_]->slot_ = slot_;
    owners.pop_back();
}

}  // namespace rankrun::comm
