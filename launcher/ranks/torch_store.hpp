// Serves the store of torch.distributed from a process of its own, as torchrun's agent does. If rank 0 served
// it, the other ranks would lose it when rank 0 ends. The process runs the ranks' own PyTorch, because the
// store's protocol changes between versions.
#pragma once

#include "io/event_loop.hpp"
#include "os/environment.hpp"
#include "os/unique_fd.hpp"
#include "ranks/warm/pool.hpp"

namespace rankrun::launcher {

/// The process exits when this object is destroyed. A failure to serve is thrown from the loop.
class TorchStore {
public:
    /// `environment` is that of rank 0, and `pool` may be null. Throws Error if its MASTER_PORT is in use.
    TorchStore(EventLoop& loop, const std::string& python, const os::Environment& environment,
               WarmPool* pool);

    /// From now on, the process may be killed with the ranks.
    void expect_end() { readable_->stop(); }

private:
    void read_error();

    os::UniqueFd lifeline_, errors_;
    std::optional<Watch> readable_;
};

}  // namespace rankrun::launcher
