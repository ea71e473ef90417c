#include "wire/handshake.hpp"

#include <fmt/core.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <nettle/version.h>
#include <algorithm>

#include "os/random.hpp"
#include "wire/codec.hpp"

namespace rankrun::wire {
namespace {

constexpr std::size_t kNonceDigits = 32;

struct Greeting {
    std::string service, version, nonce;
    void fields(auto& io) { io(service, version, nonce); }
};

const std::uint8_t* octets(std::string_view text) {
    return reinterpret_cast<const std::uint8_t*>(text.data());
}

}  // namespace

std::string keyed_digest(std::string_view key, std::string_view message) {
    hmac_sha256_ctx context{};
    hmac_sha256_set_key(&context, key.size(), octets(key.empty() ? "" : key));
    hmac_sha256_update(&context, message.size(), octets(message.empty() ? "" : message));
    std::string digest(SHA256_DIGEST_SIZE, '\0');
    auto* const output = reinterpret_cast<std::uint8_t*>(digest.data());
#if NETTLE_VERSION_MAJOR >= 4
    hmac_sha256_digest(&context, output);
#else
    hmac_sha256_digest(&context, digest.size(), output);
#endif
    return digest;
}

std::string derive(std::string_view token, Label label, std::string_view context) {
    return keyed_digest(token, encode(label).append(context));
}

void check_token_length(std::string_view token, std::string_view source) {
    if (token.size() >= kShortestToken) return;
    throw Error(
        fmt::format("{} has fewer than {} characters, so it could be guessed; make a longer one with "
                    "'head -c 24 /dev/urandom | base64', and give the same one to every host",
                    source, kShortestToken));
}

Handshake::Handshake(Role role, std::string service, std::string version, std::string token)
    : role_(role),
      service_(std::move(service)),
      version_(std::move(version)),
      token_(std::move(token)),
      nonce_(os::random_hex(kNonceDigits)) {}

std::string Handshake::greeting() const {
    return encode(Greeting{service_, version_, nonce_});
}

std::optional<std::string> Handshake::receive(std::string_view message) {
    if (state_ == State::greeting) return receive_greeting(message);
    if (state_ == State::proof) return receive_proof(message);
    throw ProtocolError("the handshake is over");
}

std::optional<std::string> Handshake::receive_greeting(std::string_view message) {
    auto peer = decode<Greeting>(message);
    const bool printable = std::all_of(peer.version.begin(), peer.version.end(),
                                       [](char letter) { return letter >= ' ' && letter <= '~'; });
    if (peer.service != service_ || peer.nonce.size() != kNonceDigits || !printable) {
        throw ProtocolError(fmt::format("the peer is not a {}", service_));
    }
    peer_nonce_ = std::move(peer.nonce);
    state_ = State::proof;
    if (peer.version != version_) {
        other_version_ = peer.version;
        state_ = State::refused;
        if (role_ == Role::client) {
            throw ProtocolError(
                fmt::format("the {} is version {}, and this is version {}; use one version everywhere",
                            service_, peer.version, version_));
        }
    }
    return role_ == Role::client ? proof_by(Role::client) : greeting();
}

std::optional<std::string> Handshake::receive_proof(std::string_view message) {
    const std::string expected = proof_by(role_ == Role::client ? Role::server : Role::client);
    const bool right = message.size() == expected.size() &&
                       memeql_sec(message.data(), expected.data(), expected.size()) != 0;
    state_ = right ? State::accepted : State::refused;
    if (role_ == Role::server) return right ? proof_by(Role::server) : std::string();
    if (!right)
        throw ProtocolError(
            fmt::format("the {} holds another token; it may belong to another job", service_));
    return std::nullopt;
}

std::string Handshake::session_key(Role sender) const {
    return derive(token_, sender == Role::client ? Label::client_session_key : Label::server_session_key,
                  transcript());
}

std::string Handshake::proof_by(Role prover) const {
    return derive(token_, prover == Role::client ? Label::client_proof : Label::server_proof, transcript());
}

std::string Handshake::transcript() const {
    const bool client = role_ == Role::client;
    Encoder encoder;
    encoder(service_, client ? nonce_ : peer_nonce_, client ? peer_nonce_ : nonce_);
    return encoder.take();
}

}  // namespace rankrun::wire
