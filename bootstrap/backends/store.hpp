// The protocol state of the env backend's store, which runs in rank 0. It takes and produces bytes and does
// no I/O; store_server.cpp owns the sockets.
//
// After the handshake (wire/handshake.hpp), a client sends Enter, which counts as its share of round 0, and
// then one Contribute per round. The store answers each round with one Outcome, the same for all clients.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "backends/outcome.hpp"
#include "wire/frames.hpp"
#include "wire/handshake.hpp"

namespace rankrun::bootstrap::store {

constexpr const char* kService = "rankrun store";
constexpr const char* kVersion = "1";

struct Enter {
    int rank = 0;
    int size = 0;
    std::string job;
    void fields(auto& io) { io(rank, size, job); }
};

struct Contribute {
    std::string share;
    void fields(auto& io) { io(share); }
};

/// The client has timed out. If the round is still open, the store ends it with a timeout that names the
/// missing ranks.
struct GiveUp {
    std::uint32_t round = 0;
    std::string limit;  ///< the client's time limit as text, such as "30 s"
    void fields(auto& io) { io(round, limit); }
};

using Request = std::variant<Enter, Contribute, GiveUp>;

class Store {
public:
    struct Settings {
        int size = 1;
        std::string job, token;
        std::string member;   ///< the word for a participant in error messages
        std::string address;  ///< the store's address in error messages
    };

    /// One client connection. It takes no part in the job until it has proved the token and sent Enter.
    struct Peer {
        wire::Handshake handshake;
        std::string objection;  ///< if not empty, the reason to refuse the peer whatever it sends
        wire::FrameReader frames{wire::Handshake::kFrameLimit};
        /// The frames to send. All peers share a single copy of an outcome.
        std::deque<std::shared_ptr<const std::string>> outbox;
        int rank = -1;
        bool dismissed = false;  ///< close the connection once its outbox has been sent
    };

    explicit Store(Settings settings);

    /// Registers a new connection. `id` is any number that no other open connection has.
    Peer& open(int id, std::string objection = "");
    Peer& peer(int id) { return peers_.at(id); }
    void receive(int id, std::string_view bytes);
    void close(int id);

    /// Adds rank 0's own share to the current round.
    void contribute(std::string share);
    void time_out(std::string_view limit);
    /// If the current round has ended, returns its outcome, queues that for every peer that has entered, and
    /// starts the next round. Otherwise returns nothing.
    std::optional<Outcome> conclude();

private:
    void receive_frame(Peer& peer, const std::string& frame);
    void handle(Peer& peer, const Enter& enter);
    void handle(Peer& peer, Contribute contribution);
    void handle(Peer& peer, const GiveUp& give_up);
    void refuse(Peer& peer, const std::string& why);
    void fail(Outcome::Kind kind, std::string message);

    Settings settings_;
    std::map<int, Peer> peers_;
    std::uint32_t round_ = 0;
    std::map<int, std::string> shares_;  ///< the current round's shares, by rank
    std::vector<int> departed_;
    std::optional<Outcome> failure_;
    std::string last_refusal_;
};

}  // namespace rankrun::bootstrap::store
