// The server side of one connection in the protocol that RapidsMPF programs use to talk to rrun. The session
// does no I/O.
//
//     Request                           Reply                                    Note
//     AUTH rank=R nranks=N token=T      OK                                       must come first, and once
//     PUT key=K valuelen=L + L bytes    OK                                       only rank 0 may put
//     GET key=K timeout=MS              VALUE valuelen=L + L bytes, or TIMEOUT
//     BARRIER or SYNC                   OK                                       once every rank has sent it
//
// Each request and reply is one line, followed by the value's bytes if it has any. Any request may be
// answered with "ERROR <reason>".
#pragma once

#include "serve/peer.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

constexpr std::size_t kLongestRrunLine = 1024;
constexpr std::size_t kLongestRrunValue = std::size_t{16} << 20;

class RrunSession {
public:
    /// `token` must outlive the session.
    RrunSession(Peer& peer, ServedJob job, const std::string& token)
        : peer_(peer), job_(job), token_(token) {}

    /// Throws ProtocolError if the client fails to authenticate, or if a line or a value is too long.
    void receive(std::string_view bytes);
    std::optional<int> rank() const { return rank_; }

private:
    void answer(const std::string& line);
    void admit(const std::string& line);
    void put();
    std::string scope() const { return "rrun " + std::to_string(job_.launch.job); }

    Peer& peer_;
    ServedJob job_;
    const std::string& token_;
    std::optional<int> rank_;
    std::string line_;
    Name arriving_;
    std::size_t awaited_ = 0;  // how many bytes of arriving_.value are still to come
};

}  // namespace rankrun::launcher
