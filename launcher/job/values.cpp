#include "job/values.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <csignal>

#include "job/wording.hpp"
#include "os/environment.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

// Removes a number from the front of `text` and returns it. Returns NaN if there is none.
double take_number(std::string_view& text) {
    double number = NAN;
    if (text.empty() || (text[0] != '.' && std::isdigit(static_cast<unsigned char>(text[0])) == 0))
        return number;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    return error == std::errc() ? number : NAN;
}

// Parses a duration such as "1h30m", with the larger units first, or a bare number of seconds.
double milliseconds_by_units(std::string_view text) {
    constexpr std::array<std::pair<std::string_view, double>, 5> kUnits{
        {{"d", 86400e3}, {"h", 3600e3}, {"m", 60e3}, {"s", 1e3}, {"ms", 1}}};
    double total = 0;
    for (auto allowed = kUnits.begin();;) {
        const double number = take_number(text);
        if (text.empty() && allowed == kUnits.begin()) return number * 1e3;
        const std::string_view unit = text.substr(0, text.find_first_of(".0123456789"));
        allowed =
            std::find_if(allowed, kUnits.end(), [unit](const auto& known) { return known.first == unit; });
        if (allowed == kUnits.end()) return NAN;
        total += number * (allowed++)->second;
        text.remove_prefix(unit.size());
        if (text.empty()) return total;
    }
}

// Parses Slurm's forms M:S, H:M:S, D-H, D-H:M and D-H:M:S.
double milliseconds_as_in_slurm(std::string_view text) {
    constexpr std::array kScales{86400e3, 3600e3, 60e3, 1e3};
    const bool has_days = text.find('-') != std::string_view::npos;
    const auto colons = std::ranges::count(text, ':');
    double total = 0;
    for (std::size_t field = has_days ? 0 : colons > 1 ? 1 : 2; field < kScales.size(); ++field) {
        total += take_number(text) * kScales[field];
        if (text.empty()) return total;
        if (text[0] != (field == 0 ? '-' : ':')) break;
        text.remove_prefix(1);
    }
    return NAN;
}

}  // namespace

Duration parse_duration(std::string_view option, std::string_view text) {
    constexpr double kYear = 365 * 24 * 3600e3;
    const double total = text.find_first_of(":-") == std::string_view::npos ? milliseconds_by_units(text)
                                                                            : milliseconds_as_in_slurm(text);
    if (!(total <= kYear)) {
        throw Error(
            fmt::format("{} takes a duration of up to a year, such as 500ms, 30s, 1h30m or 1:30:00, not '{}'",
                        option, text));
    }
    return Duration(total > 0 ? std::max(std::llround(total), 1LL) : 0);
}

Duration parse_deadline(std::string_view option, std::string_view text) {
    const Duration timeout = parse_duration(option, text);
    if (timeout < Duration(100) || timeout > std::chrono::hours(24))
        throw Error(fmt::format("{} must be from 100ms to 1d, not '{}'", option, text));
    return timeout;
}

int parse_count(std::string_view option, std::string_view text, int least, int most) {
    const auto value = os::parse_integer(text);
    if (!value || *value < least || *value > most) {
        throw Error(
            fmt::format("{} takes a whole number from {} to {}, not '{}'", option, least, most, text));
    }
    return static_cast<int>(*value);
}

int parse_signal(std::string_view option, std::string_view text) {
    if (const auto number = os::parse_integer(text); number && *number > 0 && *number <= SIGRTMAX) {
        return static_cast<int>(*number);
    }
    std::string name(text);
    for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    if (!name.starts_with("SIG")) name.insert(0, "SIG");
    for (int number = 1; number < SIGRTMIN; ++number) {
        if (signal_name(number) == name) return number;
    }
    throw Error(fmt::format("{} takes a signal such as USR1, SIGUSR1 or 10, not '{}'", option, text));
}

}  // namespace rankrun::launcher
