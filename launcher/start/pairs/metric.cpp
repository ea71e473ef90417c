#include "start/pairs/metric.hpp"

#include <fmt/core.h>
#include <cmath>
#include <regex>

#include "rankrun/error.hpp"

namespace rankrun::launcher {

struct Metric::Compiled {
    std::regex expression;
};

Metric::Metric(const std::string& pattern) {
    constexpr std::size_t kLongestPattern = 1024;
    if (pattern.size() > kLongestPattern)
        throw Error(fmt::format("--metric is longer than {} bytes", kLongestPattern));
    try {
        compiled_ = std::make_shared<Compiled>(Compiled{std::regex(pattern)});
    } catch (const std::regex_error& error) {
        throw Error(fmt::format("--metric '{}' is no regular expression: {}", pattern, error.what()));
    }
}

std::optional<double> Metric::in(std::string_view line) const {
    std::optional<double> last;
    for (std::cregex_iterator match(line.data(), line.data() + line.size(), compiled_->expression), end;
         match != end; ++match) {
        const std::string text = match->str(match->size() > 1 ? 1 : 0);
        char* rest = nullptr;
        const double value = std::strtod(text.c_str(), &rest);
        if (rest != text.c_str() && *rest == '\0' && std::isfinite(value)) last = value;
    }
    return last;
}

}  // namespace rankrun::launcher
