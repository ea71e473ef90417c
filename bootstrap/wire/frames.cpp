#include "wire/frames.hpp"

#include <fmt/core.h>

#include "wire/codec.hpp"

namespace rankrun::wire {

std::string frame(std::string_view payload) {
    return encode(static_cast<std::uint32_t>(payload.size())).append(payload);
}

void FrameReader::feed(std::string_view bytes) {
    buffer_.erase(0, start_);
    start_ = 0;
    buffer_ += bytes;
}

std::optional<std::string> FrameReader::next() {
    constexpr std::size_t kHeader = sizeof(std::uint32_t);
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    if (rest.size() < kHeader) return std::nullopt;
    const std::size_t size = decode<std::uint32_t>(rest.substr(0, kHeader));
    if (size > limit_) {
        throw ProtocolError(fmt::format("a message of {} bytes is over the limit of {}", size, limit_));
    }
    if (rest.size() - kHeader < size) return std::nullopt;
    std::string payload(rest.substr(kHeader, size));
    start_ += kHeader + size;
    if (start_ == buffer_.size()) {
        std::string().swap(buffer_);  // free the memory that a large message may have taken
        start_ = 0;
    }
    return payload;
}

}  // namespace rankrun::wire
