// Picks TCP ports, from --port-range if that was given.
//
// Several jobs on a host may share a range. Ports are bound with SO_REUSEADDR, because otherwise the
// connections of a job that has just ended would block a port for a minute. But with that option, the kernel
// lets one job bind a port that another has reserved for a rank that is not listening yet. So each
// reservation also holds a lock: an abstract Unix socket that is named after the port. All users see that
// socket, and it disappears with its process.
#pragma once

#include "job/options.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

/// Listens at the numeric address `host`, or at all addresses if `host` is empty. Throws Error if no port is
/// free.
os::UniqueFd listen_in_range(const std::string& host, const PortRange& range);

/// A free port for a rank to listen on. No other rankrun picks the port while this object exists.
class ReservedPort {
public:
    /// What is known about the server that will listen on the port.
    enum class Server {
        reuses_address,  ///< it sets SO_REUSEADDR, as torch's does, so rankrun can keep the port bound
        unknown,         ///< the port is left unbound, so the kernel may give it to another program
    };

    /// Throws Error if no port is free.
    explicit ReservedPort(const PortRange& range = {}, Server server = Server::reuses_address);

    std::uint16_t number() const { return number_; }
    /// Keeps the lock open across an exec, so that the new program holds it. The exec unbinds the port
    /// itself.
    void keep_across_exec() const;

private:
    os::UniqueFd lock_, socket_;
    std::uint16_t number_ = 0;
};

}  // namespace rankrun::launcher
