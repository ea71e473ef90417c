// UCX workers: one for each epoch.
//
// A rank that is killed while it writes to a peer's shared-memory queue leaves that queue stuck for good,
// and messages of an old epoch may arrive at any time. A fresh worker is rid of both. Making one and
// destroying one each take longer than the rest of a recovery, so both happen at other times.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ucx/context.hpp"

namespace rankrun::comm {

/// Destroying it destroys its endpoints.
class Worker {
public:
    explicit Worker(const Context& context);

    ucp_worker_h get() const { return handle_.get(); }
    std::string address() const;
    /// Turns readable when the worker has work, once ucp_worker_arm() has succeeded.
    int event_fd() const { return event_fd_; }
    /// False if closing its endpoints now might make UCX abort the process. May progress the worker.
    bool is_safe_to_close() const;
    /// Destroying it might make UCX abort the process.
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
    /// Keeps a worker until the next tidy(). Nothing progresses it any more.
    /// A stuck one is left to the end of the process, and the context with it.
    void retire(Worker worker);
    /// Makes the spare if one is kept, and destroys the retired workers.
    void tidy();
    void keep_no_spare() { keeps_spare_ = false; }

private:
    Context context_;
    bool keeps_spare_;
    std::optional<Worker> spare_;
    std::vector<Worker> retired_;
};

}  // namespace rankrun::comm
