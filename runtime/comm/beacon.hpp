// A beacon is a page of shared memory through which ranks on the same host check on each other without
// sending a message. It answers two questions that UCX cannot:
//
//   - Is the peer still alive? UCX's shared-memory transports do not report a peer's death.
//   - Can a received message be trusted? UCX cannot cancel a send, and with some transports the receiver
//     reads the sender's buffer later, when the sender may have given up and reused that buffer.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "os/unique_fd.hpp"

namespace rankrun::comm {

struct BeaconAddress {
    std::string pid_namespace;  ///< empty if other processes cannot see the beacon
    std::string path;           ///< /proc/PID/fd/N
    std::string name;           ///< the expected target of `path`, since pids and descriptors get reused
    void fields(auto& io) { io(pid_namespace, path, name); }
};

struct UnmapBeacon {
    void operator()(std::atomic<std::uint32_t>* page) const;
};
/// The page holds one number: the last epoch in which sends were abandoned, plus one, or 0 if there was none.
using BeaconPage = std::unique_ptr<std::atomic<std::uint32_t>, UnmapBeacon>;

class Beacon {
public:
    Beacon();
    Beacon(const Beacon&) = delete;
    Beacon& operator=(const Beacon&) = delete;
    ~Beacon();

    const BeaconAddress& address() const { return address_; }
    /// Tells peers that this rank has abandoned sends in `epoch`. Call it before the program gets their
    /// buffers back.
    void retract_sends(std::uint32_t epoch) {
        page_->store(epoch + 1);
        // On aarch64, the program's later writes to those buffers could otherwise become visible first.
        std::atomic_thread_fence(std::memory_order_release);
    }

private:
    os::UniqueFd file_;
    BeaconPage page_;
    BeaconAddress address_;
};

/// A read-only view of the beacon of a peer on the same host and in the same pid namespace. If /proc hides
/// the beacon, the view reports nothing.
class BeaconView {
public:
    explicit BeaconView(const BeaconAddress& address);

    bool sends_retracted(std::uint32_t epoch) const {
        // On aarch64, the earlier reads of the sender's buffer could otherwise take effect after this check.
        std::atomic_thread_fence(std::memory_order_acquire);
        return page_ && page_->load() > epoch;
    }
    static bool is_out(const BeaconAddress& address);

private:
    BeaconPage page_;
};

}  // namespace rankrun::comm
