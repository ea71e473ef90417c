// One connection's side of the protocol in which RapidsMPF's programs talk to rrun. No I/O happens here.
//
//     AUTH rank=R nranks=N token=T      OK                  first, and once
//     PUT key=K valuelen=L, L bytes     OK                  rank 0 only
//     GET key=K timeout=MS              VALUE valuelen=L, L bytes; or TIMEOUT
//     BARRIER, SYNC                     OK                  once every rank has sent the same
//
// Each is a line, and anything may be answered with "ERROR why".
#pragma once

#include "serve/peer.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

constexpr std::size_t kLongestRrunLine = 1024;
constexpr std::size_t kLongestRrunValue = std::size_t{16} << 20;

class RrunSession {
public:
    /// `token` must outlive it.
    RrunSession(Peer& peer, ServedJob job, const std::string& token)
        : peer_(peer), job_(job), token_(token) {}

    /// Throws ProtocolError on a stranger, and on a line or a value that is too long.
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
    std::size_t awaited_ = 0;  // bytes of its value
};

}  // namespace rankrun::launcher
