#include "inspect/admin_messages.hpp"

#include <nettle/base64.h>
#include <unistd.h>
#include <fstream>

#include "os/random.hpp"
#include "ranks/output/recent.hpp"

namespace rankrun::launcher::admin {
namespace {

// After these come the sender's id, and then '+' if the message goes on in another line, or else '.'.
constexpr std::string_view kMark = "@rankrun-look-", kVersion = "3 ";
constexpr std::size_t kSenderSize = 8, kLongestPiece = 900;

std::string from_base64(const std::string& text) {
    std::string bytes(BASE64_DECODE_LENGTH(text.size()), '\0');
    std::size_t size = bytes.size();
    base64_decode_ctx state{};
    base64_decode_init(&state);
    if (base64_decode_update(&state, &size, reinterpret_cast<std::uint8_t*>(bytes.data()), text.size(),
                             text.data()) == 0)
        throw ProtocolError("a message is damaged");
    bytes.resize(size);
    return bytes;
}

}  // namespace

std::string lines_of_bytes(std::string_view bytes) {
    static const std::string sender = os::random_hex(kSenderSize).substr(0, kSenderSize);
    std::string text(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0'), lines;
    base64_encode_raw(text.data(), bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
    for (std::size_t start = 0; start < text.size(); start += kLongestPiece) {
        lines.append(kMark).append(kVersion).append(sender).append(
            1, start + kLongestPiece < text.size() ? '+' : '.');
        lines.append(text, start, kLongestPiece).append(1, '\n');
    }
    return lines;
}

std::optional<std::string> LineReader::next() {
    for (std::size_t end = 0; (end = buffer_.find('\n')) != std::string::npos;) {
        std::string line = buffer_.substr(0, end + 1);
        buffer_.erase(0, end + 1);
        const std::size_t mark = line.find(kMark);
        if (mark == std::string::npos) {
            keep_tail(noise_, line);
            continue;
        }
        line.erase(0, mark + kMark.size());
        if (!line.starts_with(kVersion))
            throw ProtocolError("it runs another version of rankrun; use that one's rankrun-info");
        line.erase(0, kVersion.size());
        if (line.size() <= kSenderSize) throw ProtocolError("a message is damaged");
        const auto text = unfinished_.try_emplace(line.substr(0, kSenderSize)).first;
        text->second.append(line, kSenderSize + 1);
        held_ += line.size() - kSenderSize - 1;
        if (line[kSenderSize] == '+') continue;
        held_ -= text->second.size();
        return from_base64(unfinished_.extract(text).mapped());
    }
    if (buffer_.size() + held_ > limit_) throw ProtocolError("a message is too long");
    return std::nullopt;
}

// In a user namespace, as under `unshare -r`, the user has another id than outside.
std::string own_prefix() {
    unsigned long id = ::geteuid();
    std::ifstream map("/proc/self/uid_map");
    for (unsigned long inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
        if (::geteuid() - inside < count) id = outside + ::geteuid() - inside;
    }
    return "rankrun-look-" + std::to_string(id) + '-';
}

}  // namespace rankrun::launcher::admin
