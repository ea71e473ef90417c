// Frames messages on a byte stream. A frame is a 32-bit little-endian length, followed by that many bytes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace rankrun::wire {

std::string frame(std::string_view payload);

/// Splits a byte stream into frames. It allocates only for bytes that have arrived, whatever length a frame's
/// header announces.
class FrameReader {
public:
    explicit FrameReader(std::size_t limit) : limit_(limit) {}

    /// Changes the largest allowed frame. Servers start with a small limit, and raise it once the peer has
    /// authenticated.
    void set_limit(std::size_t limit) { limit_ = limit; }
    void feed(std::string_view bytes);
    /// Returns the payload of the next frame, or nothing if that is still incomplete. Throws ProtocolError if
    /// the frame is longer than the limit.
    std::optional<std::string> next();

private:
    std::size_t limit_;
    std::string buffer_;
    std::size_t start_ = 0;
};

}  // namespace rankrun::wire
