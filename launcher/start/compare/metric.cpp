#include "start/compare/metric.hpp"

#include <fmt/core.h>
#include <re2/re2.h>
#include <algorithm>
#include <array>
#include <cctype>

#include "rankrun/error.hpp"

namespace rankrun::launcher {

namespace {

// A pattern such as [\d.]+ captures only a piece of 9.0e+02, or of Fortran's 0.9D+03. This returns the whole
// of such a number, in the form that strtod() reads.
std::string whole_number(std::string_view line, std::string_view piece) {
    static const RE2 scientific(R"((-?(?:\d*\.\d*[eEdD][-+]?|\d+[eE][-+])\d+))", RE2::Latin1);
    if (piece.empty()) return "";
    // Only the piece's own word is searched, since a line can have thousands of matches.
    const auto at = static_cast<std::size_t>(piece.data() - line.data());
    const std::size_t first = line.find_last_of(" \t", at) + 1,
                      end = std::min(line.find_first_of(" \t", first), line.size());
    re2::StringPiece rest(line.data() + first, end - first), number;
    while (RE2::FindAndConsume(&rest, scientific, &number)) {
        const auto begin = static_cast<std::size_t>(number.data() - line.data());
        if (begin > at || at + piece.size() > begin + number.size()) continue;
        // The dash in run-9.0e+02 is a hyphen, unless the pattern captured it.
        if (begin < at && begin > 0 && number[0] == '-' &&
            std::isalnum(static_cast<unsigned char>(line[begin - 1])) != 0)
            number.remove_prefix(1);
        std::string whole(number);
        std::ranges::replace_if(
            whole, [](char each) { return each == 'd' || each == 'D'; }, 'e');
        return whole;
    }
    return std::string(piece);
}

}  // namespace

struct Metric::Compiled {
    Compiled(const std::string& pattern, const RE2::Options& options) : expression(pattern, options) {}
    RE2 expression;
};

Metric::Metric(const std::string& pattern) {
    constexpr std::size_t kLongestPattern = 1024;
    if (pattern.size() > kLongestPattern)
        throw Error(fmt::format("--metric is longer than {} bytes", kLongestPattern));
    RE2::Options options(RE2::Latin1);  // output need not be UTF-8
    options.set_log_errors(false);
    compiled_ = std::make_shared<Compiled>(pattern, options);
    if (!compiled_->expression.ok()) {
        throw Error(
            fmt::format("--metric '{}' is no regular expression: {}. The syntax is RE2's, which has no "
                        "lookahead or backreferences; put a group round the number instead",
                        pattern, compiled_->expression.error()));
    }
}

std::vector<double> Metric::in(std::string_view line) const {
    const RE2& expression = compiled_->expression;
    const int group = std::min(expression.NumberOfCapturingGroups(), 1);
    std::vector<double> numbers;
    std::array<re2::StringPiece, 2> found;
    for (std::size_t at = 0;
         at < line.size() && expression.Match({line.data(), line.size()}, at, line.size(), RE2::UNANCHORED,
                                              found.data(), group + 1);) {
        at = std::max(at + 1, static_cast<std::size_t>(found[0].data() - line.data()) + found[0].size());
        const std::string text = whole_number(line, {found.at(group).data(), found.at(group).size()});
        char* rest = nullptr;
        const double value = std::strtod(text.c_str(), &rest);
        if (rest != text.c_str() && *rest == '\0') numbers.push_back(value);
    }
    return numbers;
}

}  // namespace rankrun::launcher
