// A page of memory by which the ranks of one host see each other without any message.
//
// It answers two questions that UCX does not. Is the peer still there? Shared memory reports no death. And
// may what was just received be trusted? UCX cannot take a send back, and some transports let the receiver
// read the sender's buffer at any later time, when the sender has given up and put it to other uses.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "os/unique_fd.hpp"

namespace rankrun::comm {

struct BeaconAddress {
    std::string pid_namespace;  ///< empty if the beacon cannot be seen
    std::string path;           ///< /proc/PID/fd/N
    std::string name;           ///< what that link must name, as both numbers are reused
    void fields(auto& io) { io(pid_namespace, path, name); }
};

struct UnmapBeacon {
    void operator()(std::atomic<std::uint32_t>* page) const;
};
/// Holds the number of epochs up to the last one in which sends were abandoned.
using BeaconPage = std::unique_ptr<std::atomic<std::uint32_t>, UnmapBeacon>;

class Beacon {
public:
    Beacon();
    Beacon(const Beacon&) = delete;
    Beacon& operator=(const Beacon&) = delete;
    ~Beacon();

    const BeaconAddress& address() const { return address_; }
    /// Call it before the buffers of the sends go back to the program.
    void retract_sends(std::uint32_t epoch) { page_->store(epoch + 1); }

private:
    os::UniqueFd file_;
    BeaconPage page_;
    BeaconAddress address_;
};

/// The beacon of a peer on this host and in this pid namespace. If /proc hides it, it tells nothing.
class BeaconView {
public:
    explicit BeaconView(const BeaconAddress& address);

    bool sends_retracted(std::uint32_t epoch) const { return page_ && page_->load() > epoch; }
    static bool is_out(const BeaconAddress& address);

private:
    BeaconPage page_;
};

}  // namespace rankrun::comm
