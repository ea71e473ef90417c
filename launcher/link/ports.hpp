// Picks TCP ports, from --port-range if that was given.
//
// Jobs on a host may share a range. A port is bound with SO_REUSEADDR, or the connections of a job that has
// just ended would block it for a minute. But then the kernel does not keep one job off a port that another
// has reserved for a rank which is not listening yet. So each reservation also holds a lock: an abstract Unix
// socket that is named after the port, which all users see, and which goes away with its process.
#pragma once

#include "job/options.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

/// Listens at a numeric address, or at all if `host` is empty. Throws Error if no port is free.
os::UniqueFd listen_in_range(const std::string& host, const PortRange& range);

/// A free port for a rank to listen on, which no other rankrun picks meanwhile.
class ReservedPort {
public:
    /// What is known of the server that will listen there.
    enum class Server {
        reuses_address,  ///< it sets SO_REUSEADDR, as torch's does, so the port stays bound until then
        unknown,         ///< the port is left unbound, and the kernel may give it to another program
    };

    /// Throws Error if no port is free.
    explicit ReservedPort(const PortRange& range = {}, Server server = Server::reuses_address);

    std::uint16_t number() const { return number_; }
    /// Lets the program that this process becomes hold the lock. The port itself is unbound by then.
    void keep_across_exec() const;

private:
    os::UniqueFd lock_, socket_;
    std::uint16_t number_ = 0;
};

}  // namespace rankrun::launcher
