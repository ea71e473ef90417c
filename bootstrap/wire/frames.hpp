// Messages on a byte stream: a 32-bit little-endian length, then that many bytes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace rankrun::wire {

std::string frame(std::string_view payload);

/// Cuts a stream into frames. It holds only bytes that arrived, whatever length a frame claims.
class FrameReader {
public:
    explicit FrameReader(std::size_t limit) : limit_(limit) {}

    /// Strangers get a small limit, which is raised once they have shown the token.
    void set_limit(std::size_t limit) { limit_ = limit; }
    void feed(std::string_view bytes);
    /// The next whole frame's payload. Throws ProtocolError on one that is longer than the limit.
    std::optional<std::string> next();

private:
    std::size_t limit_;
    std::string buffer_;
    std::size_t start_ = 0;
};

}  // namespace rankrun::wire
