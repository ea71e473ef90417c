// One direction of a link, encrypted and authenticated with nettle's ChaCha20-Poly1305. A message's nonce is
// its place in the stream, so one that is changed, replayed, dropped or moved does not open.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rankrun::launcher {

class Cipher {
public:
    /// 32 bytes, which must seal no other stream.
    explicit Cipher(std::string key) : key_(std::move(key)) {}

    std::string seal(std::string_view message);
    /// Throws ProtocolError unless it is the next that the other end sealed.
    std::string open(std::string_view sealed);

private:
    /// The other text, and then the tag.
    std::string apply(std::string_view text, bool encrypts);

    std::string key_;
    std::uint64_t count_ = 0;
};

}  // namespace rankrun::launcher
