#include "serve/pmi/wire.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "os/environment.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kLengthWidth = 6;

void add_pair(PmiMessage& message, std::string_view word) {
    const std::size_t equals = std::min(word.find('='), word.size());
    const std::string_view key = word.substr(0, equals),
                           value = word.substr(std::min(equals + 1, word.size()));
    if (message.command.empty() && (key == "cmd" || key == "mcmd")) {
        message.command = value;
    } else if (!key.empty()) {
        message.pairs.emplace_back(key, value);
    }
}

// In a one-line message, "value", "port" and "message" come last, and their values may contain spaces.
PmiMessage parse_words(std::string_view text, char separator) {
    PmiMessage message;
    while (!text.empty()) {
        const bool takes_rest =
            separator == ' ' &&
            (text.starts_with("value=") || text.starts_with("port=") || text.starts_with("message="));
        const std::size_t end = takes_rest ? text.size() : std::min(text.find(separator), text.size());
        add_pair(message, text.substr(0, end));
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return message;
}

PmiMessage parse_version_2(std::string_view text) {
    PmiMessage message{.version = 2};
    std::string word;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] != ';') {
            word += text[i];
        } else if (text.substr(i + 1).starts_with(';')) {
            word += text[++i];
        } else {
            add_pair(message, std::exchange(word, {}));
        }
    }
    if (!word.empty()) throw ProtocolError("a message does not end with ';'");
    return message;
}

}  // namespace

std::optional<std::string> PmiMessage::find(std::string_view key) const {
    const auto found = std::ranges::find_if(pairs, [key](const auto& pair) { return pair.first == key; });
    return found == pairs.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> PmiMessage::number(std::string_view key) const {
    const auto value = os::parse_integer(text(key));
    return value && std::in_range<int>(*value) ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

std::string PmiMessage::encode() const {
    std::string bytes = "cmd=" + command;
    for (const auto& [key, value] : pairs) {
        bytes.append(1, version == 1 ? ' ' : ';').append(key).append(1, '=');
        for (const char letter : value) {
            if (version == 2 && letter == ';') bytes += ';';
            bytes += version == 1 && letter == '\n' ? ' ' : letter;
        }
    }
    return version == 1 ? bytes + '\n' : fmt::format("{:<{}}{};", bytes.size() + 1, kLengthWidth, bytes);
}

std::vector<PmiMessage> PmiReader::read(std::string_view bytes) {
    partial_ += bytes;
    std::string_view rest = partial_;
    std::vector<PmiMessage> messages;
    while (auto message = take(rest)) messages.push_back(std::move(*message));
    partial_.erase(0, partial_.size() - rest.size());
    if (partial_.size() > kLongestPmiMessage)
        throw ProtocolError(fmt::format("a message is longer than {} bytes", kLongestPmiMessage));
    return messages;
}

std::optional<PmiMessage> PmiReader::take(std::string_view& rest) {
    if (rest.size() < kLengthWidth) return std::nullopt;
    const bool block = rest.starts_with("mcmd=");
    if (block || rest.starts_with("cmd=")) {
        const std::string_view ending = block ? "\nendcmd\n" : "\n";
        const std::size_t end = rest.find(ending, searched_);
        searched_ = end == std::string_view::npos ? rest.size() - std::min(rest.size(), ending.size()) : 0;
        if (end == std::string_view::npos) return std::nullopt;
        return parse_words(std::exchange(rest, rest.substr(end + ending.size())).substr(0, end),
                           block ? '\n' : ' ');
    }
    std::string digits(rest.substr(0, kLengthWidth));
    std::erase(digits, ' ');
    const long long length = os::parse_integer(digits).value_or(-1);
    if (length < 0) throw ProtocolError("a message starts with neither a command nor a length");
    const std::size_t end = kLengthWidth + static_cast<std::size_t>(length);
    if (rest.size() < end) return std::nullopt;
    return parse_version_2(std::exchange(rest, rest.substr(end)).substr(kLengthWidth, end - kLengthWidth));
}

}  // namespace rankrun::launcher
