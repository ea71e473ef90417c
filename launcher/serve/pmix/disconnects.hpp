// Closes connections to the PMIx library without making the loop wait for it.
//
// The library closes its own end as it deals with the loss of a client. A fence that reached it before that
// could be released without the client's rank, and a namespace that it had freed would still be used. So
// until every such end is closed, or for 2 s if the library is stuck, nothing else may be sent to it.
#pragma once

#include <list>

#include "io/connection.hpp"

namespace rankrun::launcher {

class PmixDisconnects {
public:
    explicit PmixDisconnects(EventLoop& loop);

    /// Takes the connection's socket, if it is still open.
    void close(Connection& to_library);
    /// Whether the library has yet to see some.
    bool pending() const { return !closing_.empty(); }
    /// Posts `task` to the loop once none is pending.
    void then(Callback task);

private:
    void finish();

    EventLoop& loop_;
    std::list<Connection> closing_;
    std::size_t open_ = 0;  // of those
    std::vector<Callback> tasks_;
    Timer timer_;
};

}  // namespace rankrun::launcher
