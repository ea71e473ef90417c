// Closes connections to the PMIx library without making the event loop wait for the library.
//
// The library closes its own end of a connection when it handles the loss of that client. If a fence reached
// the library before then, it could be released without that client's rank. If a namespace were freed before
// then, the library would still use it. So nothing else may be sent to the library until it has closed its
// end of every such connection, or until 2 s have passed, in case it is stuck.
#pragma once

#include <list>

#include "io/connection.hpp"

namespace rankrun::launcher {

class PmixDisconnects {
public:
    explicit PmixDisconnects(EventLoop& loop);

    /// Takes over the connection's socket, if it is still open, and starts to close it.
    void close(Connection& to_library);
    /// Returns whether the library has yet to handle some disconnection.
    bool pending() const { return !closing_.empty(); }
    /// Posts `task` to the loop once no disconnection is pending.
    void then(Callback task);

private:
    void finish();

    EventLoop& loop_;
    std::list<Connection> closing_;
    std::size_t open_ = 0;  // how many connections in closing_ are still open
    std::vector<Callback> tasks_;
    Timer timer_;
};

}  // namespace rankrun::launcher
