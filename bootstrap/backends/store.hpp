// The env backend's store, which rank 0 keeps: bytes in, bytes out, and no I/O of its own.
//
// After the handshake (wire/handshake.hpp), a client sends Enter, which is its part in round 0, and then one
// Contribute a round. The store answers each round with one Outcome, the same for all.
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

/// The client's time is up. Unless the round has ended meanwhile, that ends it, and names who is missing.
struct GiveUp {
    std::uint32_t round = 0;
    std::string limit;  ///< in words
    void fields(auto& io) { io(round, limit); }
};

using Request = std::variant<Enter, Contribute, GiveUp>;

class Store {
public:
    struct Settings {
        int size = 1;
        std::string job, token;
        std::string member;   ///< what messages call a participant
        std::string address;  ///< what they call this store
    };

    /// One connection. It is a stranger until it has shown the token and entered.
    struct Peer {
        wire::Handshake handshake;
        std::string objection;  ///< if not empty, why it will be refused whatever it sends
        wire::FrameReader frames{wire::Handshake::kFrameLimit};
        std::deque<std::shared_ptr<const std::string>> outbox;  ///< an outcome is held once for all peers
        int rank = -1;
        bool dismissed = false;  ///< close it once its outbox is sent
    };

    explicit Store(Settings settings);

    /// `id` is any number that no other open connection has.
    Peer& open(int id, std::string objection = "");
    Peer& peer(int id) { return peers_.at(id); }
    void receive(int id, std::string_view bytes);
    void close(int id);

    /// Rank 0's own part in the round.
    void contribute(std::string share);
    void time_out(std::string_view limit);
    /// The outcome of the round, once, when it has one. It is then in every member's outbox too.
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
    std::map<int, std::string> shares_;  ///< by rank, in this round
    std::vector<int> departed_;
    std::optional<Outcome> failure_;
    std::string last_refusal_;
};

}  // namespace rankrun::bootstrap::store
