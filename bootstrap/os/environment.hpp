// A set of environment variables as a plain value, so that code that depends on them can be tested without
// starting a process.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace rankrun::os {

using Patterns = std::initializer_list<std::string_view>;

/// Returns whether `name` matches any of the patterns. A pattern may have one '*', which matches any text.
bool matches(std::string_view name, Patterns patterns);

class Environment {
public:
    using Map = std::map<std::string, std::string, std::less<>>;

    Environment() = default;
    Environment(std::initializer_list<Map::value_type> entries) : entries_(entries) {}
    static Environment current();

    bool has(std::string_view name) const { return entries_.find(name) != entries_.end(); }
    std::optional<std::string> get(std::string_view name) const;
    /// Returns the variable's value, or "" if it is unset.
    std::string text(std::string_view name) const { return get(name).value_or(""); }
    /// Returns the variable's value if it is a decimal integer, and otherwise nothing.
    std::optional<long long> number(std::string_view name) const;

    void set(std::string name, std::string value) {
        entries_.insert_or_assign(std::move(name), std::move(value));
    }
    void set(std::string name, long long value) { set(std::move(name), std::to_string(value)); }
    void set_default(std::string name, std::string value) {
        entries_.try_emplace(std::move(name), std::move(value));
    }
    void erase(std::string_view name);
    /// Erases the variables whose names match any of the patterns.
    void erase_matching(Patterns patterns);

    const Map& entries() const { return entries_; }

private:
    Map entries_;
};

/// Parses a decimal integer. Returns nothing if `text` has anything before or after it.
std::optional<long long> parse_integer(std::string_view text);

}  // namespace rankrun::os
