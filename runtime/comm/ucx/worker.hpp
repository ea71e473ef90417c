// Owns UCX workers. Each epoch gets a new one.
//
// A rank that is killed while it writes to a peer's shared-memory queue blocks that queue forever, and
// messages from an old epoch may arrive at any time. A new worker avoids both problems. Creating a worker and
// destroying one each take longer than the rest of a recovery, so WorkerSupply does both outside of it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ucx/context.hpp"

namespace rankrun::comm {

/// Owns one UCX worker. Destroying the worker destroys its endpoints.
class Worker {
public:
    explicit Worker(const Context& context);

    ucp_worker_h get() const { return handle_.get(); }
    std::string address() const;
    /// Returns false if the worker has no descriptor and must not be armed. See Context::has_events().
    bool has_events() const { return event_fd_ >= 0; }
    /// Returns a descriptor that becomes readable when the worker has events, after ucp_worker_arm() has
    /// succeeded.
    int event_fd() const { return event_fd_; }
    /// Returns false if closing the worker's endpoints at this point might make UCX abort the process. May
    /// progress the worker.
    bool is_safe_to_close() const;
    /// Records that destroying this worker might make UCX abort the process.
    void mark_stuck() { stuck_ = true; }
    bool is_stuck() const { return stuck_; }
    void leak() { (void)handle_.release(); }

private:
    struct Destroy {
        void operator()(ucp_worker_h worker) const;
    };
    std::unique_ptr<ucp_worker, Destroy> handle_;
    int event_fd_ = -1;
    bool stuck_ = false;
};

class WorkerSupply {
public:
    explicit WorkerSupply(bool keeps_spare) : keeps_spare_(keeps_spare) {}

    const Context& context() const { return context_; }
    Worker take();
    /// Keeps a worker, without progressing it, until the next tidy() destroys it. A stuck worker is leaked
    /// instead, and so is the context.
    void retire(Worker worker);
    /// Creates a spare worker for the next epoch, if spares are enabled, and destroys the retired workers.
    void tidy();
    void keep_no_spare() { keeps_spare_ = false; }

private:
    Context context_;
    bool keeps_spare_;
    std::optional<Worker> spare_;
    std::vector<Worker> retired_;
};

}  // namespace rankrun::comm
