#include "options/values.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <csignal>

#include "os/environment.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

using SignalName = std::pair<int, std::string_view>;
constexpr std::array kSignalNames = std::to_array<SignalName>(
    {{SIGHUP, "HUP"},   {SIGINT, "INT"},       {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},     {SIGTRAP, "TRAP"},
     {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},       {SIGFPE, "FPE"},   {SIGKILL, "KILL"},   {SIGUSR1, "USR1"},
     {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"},     {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"},   {SIGTERM, "TERM"},
     {SIGCHLD, "CHLD"}, {SIGCONT, "CONT"},     {SIGSTOP, "STOP"}, {SIGTSTP, "TSTP"},   {SIGTTIN, "TTIN"},
     {SIGTTOU, "TTOU"}, {SIGURG, "URG"},       {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"},   {SIGPROF, "PROF"},
     {SIGIO, "IO"},     {SIGVTALRM, "VTALRM"}, {SIGPWR, "PWR"},   {SIGWINCH, "WINCH"}, {SIGSYS, "SYS"}});

double milliseconds_in(std::string_view unit) {
    if (unit == "ms") return 1;
    if (unit == "s" || unit.empty()) return 1e3;
    if (unit == "m") return 60e3;
    if (unit == "h") return 3600e3;
    return -1;
}

}  // namespace

Duration parse_duration(std::string_view option, std::string_view text) {
    constexpr double kYear = 365 * 24 * 3600e3;
    double number = 0;
    const char* const end = text.data() + text.size();
    const auto [unit, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
    const double scale = milliseconds_in({unit, end});
    if (error != std::errc() || scale < 0 || !(number >= 0 && number * scale <= kYear)) {
        throw Error(fmt::format("{} takes a duration of up to a year, such as 500ms, 30s, 5m or 2h, not '{}'",
                                option, text));
    }
    const auto rounded = std::llround(number * scale);
    return Duration(number > 0 ? std::max(rounded, 1LL) : 0);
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
    if (name.starts_with("SIG")) name.erase(0, 3);
    for (const auto& [number, known] : kSignalNames) {
        if (name == known) return number;
    }
    throw Error(fmt::format("{} takes a signal such as USR1, SIGUSR1 or 10, not '{}'", option, text));
}

std::string duration_text(Duration duration) {
    const auto count = duration.count();
    if (count < 1000) return fmt::format("{} ms", count);
    if (count % 1000 == 0) return fmt::format("{} s", count / 1000);
    return fmt::format("{:.1f} s", static_cast<double>(count) / 1000);
}

std::string signal_name(int signal) {
    for (const auto& [number, name] : kSignalNames) {
        if (number == signal) return fmt::format("SIG{}", name);
    }
    return fmt::format("signal {}", signal);
}

std::string counted(long long count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace rankrun::launcher
