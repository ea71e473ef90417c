// --metric: the number in a benchmark's output. RE2 finds a match in time linear in the line's length.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace rankrun::launcher {

class Metric {
public:
    /// Throws Error if it is no regular expression.
    explicit Metric(const std::string& pattern);

    /// The last number that the first group matches in a line, or without a group the whole pattern.
    std::optional<double> in(std::string_view line) const;

private:
    struct Compiled;
    std::shared_ptr<const Compiled> compiled_;
};

}  // namespace rankrun::launcher
