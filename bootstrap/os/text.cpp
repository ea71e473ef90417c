#include "os/text.hpp"

#include <fcntl.h>

#include <array>

#include "os/unique_fd.hpp"

namespace rankrun::os {

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    while (!text.empty()) {
        const std::string_view part = text.substr(0, text.find(separator));
        if (!part.empty()) parts.emplace_back(part);
        text.remove_prefix(std::min(text.size(), part.size() + 1));
    }
    return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
    return text;
}

std::string read_text(const std::string& path) {
    constexpr std::size_t kLimit = std::size_t{64} * 1024;
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    std::string text;
    for (std::array<char, 4096> buffer{}; file && text.size() < kLimit;) {
        const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
        if (count <= 0) break;
        if (text.size() == buffer.size())
            text.reserve(kLimit + buffer.size());  // each copy would touch new pages
        text.append(buffer.data(), static_cast<std::size_t>(count));
    }
    return text;
}

}  // namespace rankrun::os
