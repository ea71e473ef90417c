// --metric: extracts the result from a benchmark's output with a regular expression. RE2 is used because it
// matches in time linear in the line's length.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

class Metric {
public:
    /// Throws Error if the pattern is not a valid regular expression.
    explicit Metric(const std::string& pattern);

    /// Returns the numbers in the line that the pattern's first group matches. If the pattern has no group,
    /// the whole match is used. A number may be NaN or infinite.
    std::vector<double> in(std::string_view line) const;

private:
    struct Compiled;
    std::shared_ptr<const Compiled> compiled_;
};

}  // namespace rankrun::launcher
