// Two ends of a connection prove to each other that they hold the same token, without sending it.
//
//     client -> server   version, client nonce
//     server -> client   version, server nonce
//     client -> server   HMAC(token, "client", service, both nonces)
//     server -> client   HMAC(token, "server", service, both nonces), or nothing if the client's was wrong
//
// The client proves first, so a stranger who connects gets nothing to guess the token against. The first two
// messages keep their form in every version, which lets each side name the other's version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rankrun::wire {

/// HMAC-SHA256, as 32 raw bytes.
std::string keyed_digest(std::string_view key, std::string_view message);

/// Everything that is derived from a token. The proofs travel in the clear, so no key may ever equal one.
/// Programs with an older library check the proofs too, so keep the order.
enum class Label : std::uint32_t {
    client_proof,
    server_proof,
    client_session_key,
    server_session_key,
    link_key
};

/// HMAC(token, label, context). The label comes first and has a fixed size, so whoever chooses the context of
/// one label cannot obtain a value of another.
std::string derive(std::string_view token, Label label, std::string_view context);

/// A token's proofs can be overheard, and guesses then tried against them at any speed.
constexpr std::size_t kShortestToken = 16;
/// Throws Error if a token that the user gave is shorter. `source` says where it was given.
void check_token_length(std::string_view token, std::string_view source);

/// One end's state. It does no I/O: the caller carries each message as one frame.
class Handshake {
public:
    enum class Role { client, server };
    static constexpr std::size_t kFrameLimit = 256;

    /// `service` keeps a proof for one service from opening another; both ends must give the same `version`.
    Handshake(Role role, std::string service, std::string version, std::string token);

    /// What the client sends first.
    std::string greeting() const;

    /// Takes the peer's next message and gives the answer to send, if there is one.
    /// Throws ProtocolError on garbage; a client also on a wrong token or version.
    std::optional<std::string> receive(std::string_view message);

    /// Once accepted: a key for what that end sends, which only these two ends know, and for this connection
    /// only.
    std::string session_key(Role sender) const;

    bool accepted() const { return state_ == State::accepted; }
    /// Server only: send the last answer, which tells the client why, and close.
    bool refused() const { return state_ == State::refused; }
    /// Set once the peer has named a version other than ours.
    const std::optional<std::string>& other_version() const { return other_version_; }

private:
    enum class State { greeting, proof, accepted, refused };
    std::optional<std::string> receive_greeting(std::string_view message);
    std::optional<std::string> receive_proof(std::string_view message);
    std::string proof_by(Role prover) const;
    std::string transcript() const;

    Role role_;
    State state_ = State::greeting;
    std::string service_, version_, token_, nonce_, peer_nonce_;
    std::optional<std::string> other_version_;
};

}  // namespace rankrun::wire
