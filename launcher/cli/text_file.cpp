#include "cli/text_file.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <fstream>
#include <utility>

#include "os/system_error.hpp"

namespace rankrun::launcher {

std::string read_text_file(const std::string& path, const std::string& kind) {
    constexpr std::size_t kLongest = std::size_t{1} << 20;
    std::ifstream file(path, std::ios::binary);
    std::string text(kLongest + 1, '\0');
    if (!file || file.read(text.data(), std::ssize(text)).bad())
        throw os::SystemError("cannot read the " + kind + ' ' + path);
    text.resize(static_cast<std::size_t>(file.gcount()));
    if (text.find('\0') != std::string::npos)
        throw Error(fmt::format("the {} {} is not UTF-8 text", kind, path));
    if (text.size() > kLongest) throw Error(fmt::format("the {} {} is longer than 1 MiB", kind, path));
    return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

void for_each_line(const std::string& text, const std::string& name, bool (*has_comment)(std::string_view),
                   const std::function<void(const std::string&)>& take) {
    std::string line;
    for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
        const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
        line += text.substr(start, end - start);
        start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
        if (line.ends_with('\\') && !line.ends_with("\\\\") && !has_comment(line)) {
            line.pop_back();
            if (start < text.size()) continue;
        }
        try {
            take(std::exchange(line, {}));
        } catch (const Error& error) {
            throw Error(fmt::format("{}, line {}: {}", name, number, error.what()));
        }
    }
}

}  // namespace rankrun::launcher
