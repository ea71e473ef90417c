// The interface through which a session of a text protocol (PMI or rrun) reaches its client and the hub.
// SocketPeer implements it on a socket, and the tests implement it on strings.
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
    /// enter_barrier() and ask() call `then` later, unless the client has gone by then. See Barriers::enter()
    /// for the meaning of `ranks`.
    virtual void enter_barrier(int rank, const std::vector<int>& ranks, const std::string& tag,
                               std::function<void()> then) = 0;
    virtual void ask(int rank, Request request, std::function<void(const Answer&)> then) = 0;
    /// See Barriers::count_start().
    virtual void count_start(int /*rank*/) {}
    virtual void abort(int rank, int status, const std::string& message) = 0;
};

}  // namespace rankrun::launcher
