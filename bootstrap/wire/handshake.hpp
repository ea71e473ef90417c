// A handshake in which both ends of a connection prove that they hold the same token, without sending it.
//
//     client -> server   version, client nonce
//     server -> client   version, server nonce
//     client -> server   HMAC(token, "client", service, both nonces)
//     server -> client   HMAC(token, "server", service, both nonces), or empty if the client's was wrong
//
// The client sends its proof first, so an unauthenticated peer that connects gets no value to test guessed
// tokens against. The first two messages have the same format in every version, so that each side can report
// the other's version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rankrun::wire {

/// Returns the HMAC-SHA256 of `message`, as 32 raw bytes.
std::string keyed_digest(std::string_view key, std::string_view message);

/// One label for each kind of value that is derived from a token. Proofs are sent unencrypted, so a key must
/// never equal a proof. Keep the order: programs linked with an older library check the proofs too.
enum class Label : std::uint32_t {
    client_proof,
    server_proof,
    client_session_key,
    server_session_key,
    link_key
};

/// Returns HMAC(token, label + context). The label comes first and has a fixed size, so an attacker who
/// chooses the context for one label cannot obtain a value for another label.
std::string derive(std::string_view token, Label label, std::string_view context);

/// The minimum length of a token. An eavesdropper who has seen a proof can test guesses against it offline,
/// at any speed.
constexpr std::size_t kShortestToken = 16;
/// Throws Error if a user's token is shorter than kShortestToken. `source` tells the user where the token
/// came from.
void check_token_length(std::string_view token, std::string_view source);

/// The handshake state of one end. It does no I/O: the caller sends each message as one frame.
class Handshake {
public:
    enum class Role { client, server };
    static constexpr std::size_t kFrameLimit = 256;

    /// `service` is part of each proof, so a proof for one service is useless for another. Both ends must
    /// pass the same `version`.
    Handshake(Role role, std::string service, std::string version, std::string token);

    /// Returns the message that the client sends first.
    std::string greeting() const;

    /// Processes the peer's next message, and returns the answer to send, if any. Throws ProtocolError if the
    /// message is malformed. A client also throws it if the token or version differs.
    std::optional<std::string> receive(std::string_view message);

    /// Returns a key for the data that `sender` sends. Call it once accepted() is true. Only the two ends
    /// know the key, and it is unique to this connection.
    std::string session_key(Role sender) const;

    bool accepted() const { return state_ == State::accepted; }
    /// For the server: if true, send the last answer, which tells the client why it was refused, and close
    /// the connection.
    bool refused() const { return state_ == State::refused; }
    /// Returns the peer's version if it differs from ours.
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
