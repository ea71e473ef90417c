// Encrypts and authenticates one direction of a link, with nettle's AES-256-GCM. A message's nonce is
// its position in the stream, so open() rejects the stream if a message was changed, replayed, dropped or
// reordered.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rankrun::launcher {

class Cipher {
public:
    /// `key` has 32 bytes, and must not be used for any other stream.
    explicit Cipher(std::string key) : key_(std::move(key)) {}

    std::string seal(std::string_view message);
    /// Decrypts a message. Throws ProtocolError unless it is the next one that the other end sealed.
    std::string open(std::string_view sealed);

private:
    /// Returns the encrypted or decrypted text, followed by the authentication tag.
    std::string apply(std::string_view text, bool encrypts);

    std::string key_;
    std::uint64_t count_ = 0;
};

}  // namespace rankrun::launcher
