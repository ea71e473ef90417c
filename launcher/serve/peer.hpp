// One client of a text protocol, as its session sees it. The server implements this on a socket, and tests on
// strings.
#pragma once

#include <functional>

#include "job/questions.hpp"

namespace rankrun::launcher {

class Peer {
public:
    Peer() = default;
    Peer(const Peer&) = delete;
    Peer& operator=(const Peer&) = delete;
    virtual ~Peer() = default;

    virtual void send(std::string_view bytes) = 0;
    /// These two call `then` later, unless the client is gone by then. `ranks` are as for Barriers::enter().
    virtual void enter_barrier(int rank, const std::vector<int>& ranks, const std::string& tag,
                               std::function<void()> then) = 0;
    virtual void ask(int rank, Request request, std::function<void(const Answer&)> then) = 0;
    virtual void abort(int rank, int status, const std::string& message) = 0;
};

}  // namespace rankrun::launcher
