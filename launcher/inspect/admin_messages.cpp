#include "inspect/admin_messages.hpp"

#include <nettle/base64.h>
#include <unistd.h>

#include "ranks/output/recent.hpp"

namespace rankrun::launcher::admin {
namespace {

constexpr std::string_view kMark = "@rankrun-look-", kVersion = "2 ";

}  // namespace

std::string line_of_bytes(std::string_view bytes) {
    std::string text(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0');
    base64_encode_raw(text.data(), bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
    return std::string(kMark).append(kVersion) + text + '\n';
}

std::optional<std::string> LineReader::next() {
    for (std::size_t end = 0; (end = buffer_.find('\n', searched_)) != std::string::npos;) {
        std::string line = buffer_.substr(0, end + 1);
        buffer_.erase(0, end + 1);
        searched_ = 0;
        const std::size_t mark = line.find(kMark);
        if (mark == std::string::npos) {
            keep_tail(noise_, line);
            continue;
        }
        line.erase(0, mark + kMark.size());
        if (!line.starts_with(kVersion))
            throw ProtocolError("it runs another version of rankrun; use that one's rankrun-info");
        std::string bytes(BASE64_DECODE_LENGTH(line.size()), '\0');
        std::size_t size = bytes.size();
        base64_decode_ctx state{};
        base64_decode_init(&state);
        if (base64_decode_update(&state, &size, reinterpret_cast<std::uint8_t*>(bytes.data()),
                                 line.size() - kVersion.size(), line.data() + kVersion.size()) == 0)
            throw ProtocolError("a message is damaged");
        bytes.resize(size);
        return bytes;
    }
    searched_ = buffer_.size();
    if (buffer_.size() > limit_) throw ProtocolError("a message is too long");
    return std::nullopt;
}

std::string own_prefix() {
    return "rankrun-look-" + std::to_string(::geteuid()) + '-';
}

}  // namespace rankrun::launcher::admin
