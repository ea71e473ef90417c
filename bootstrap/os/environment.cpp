#include "os/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>

namespace rankrun::os {

Environment Environment::current() {
    Environment environment;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view text(*entry);
        const auto equals = text.find('=');
        if (equals == std::string_view::npos) continue;
        // If a name occurs twice, the first entry wins, as in getenv().
        environment.set_default(std::string(text.substr(0, equals)), std::string(text.substr(equals + 1)));
    }
    return environment;
}

std::optional<std::string> Environment::get(std::string_view name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return std::nullopt;
    return found->second;
}

std::optional<long long> Environment::number(std::string_view name) const {
    return parse_integer(text(name));
}

void Environment::erase(std::string_view name) {
    if (const auto found = entries_.find(name); found != entries_.end()) entries_.erase(found);
}

void Environment::erase_matching(Patterns patterns) {
    std::erase_if(entries_, [patterns](const auto& entry) { return matches(entry.first, patterns); });
}

bool matches(std::string_view name, Patterns patterns) {
    return std::any_of(patterns.begin(), patterns.end(), [name](std::string_view pattern) {
        const auto star = pattern.find('*');
        if (star == std::string_view::npos) return name == pattern;
        return name.starts_with(pattern.substr(0, star)) &&
               name.substr(star).ends_with(pattern.substr(star + 1));
    });
}

std::optional<long long> parse_integer(std::string_view text) {
    long long value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc() || stop != end) return std::nullopt;
    return value;
}

}  // namespace rankrun::os
