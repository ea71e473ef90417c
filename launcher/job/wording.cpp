#include "job/wording.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cctype>
#include <csignal>
#include <deque>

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

}  // namespace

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

std::string rank_name(ProcId id) {
    return fmt::format("rank {}{}", id.rank, id.job == 0 ? "" : fmt::format(" of spawned job {}", id.job));
}

std::string ranges_text(const std::vector<int>& numbers, std::size_t longest) {
    std::string text;
    std::size_t next = 0;
    while (next < numbers.size() && text.size() < longest) {
        const int first = numbers[next];
        while (++next < numbers.size() && numbers[next] == numbers[next - 1] + 1) {
        }
        const int last = numbers[next - 1];
        text += fmt::format("{}{}{}", text.empty() ? "" : ",", first,
                            last == first ? "" : fmt::format("-{}", last));
    }
    if (next < numbers.size()) text += fmt::format(" and {} more", numbers.size() - next);
    return text;
}

std::string ranks_text(const std::vector<ProcId>& ranks) {
    constexpr std::size_t kLongest = 60;
    if (ranks.size() == 1) return rank_name(ranks[0]);
    std::vector<int> numbers;
    for (const ProcId id : ranks) numbers.push_back(id.rank);
    std::ranges::sort(numbers);
    return fmt::format("ranks {}{}", ranges_text(numbers, kLongest),
                       ranks[0].job == 0 ? "" : fmt::format(" of spawned job {}", ranks[0].job));
}

std::string counted(long long count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string bytes_text(long long bytes) {
    if (bytes < 1 << 20) return fmt::format("{} KiB", bytes >> 10);
    if (bytes < 1 << 30) return fmt::format("{} MiB", bytes >> 20);
    return fmt::format("{:.1f} GiB", static_cast<double>(bytes) / (1 << 30));
}

// C1 control characters are replaced too, because terminals act on them both as bare bytes and in UTF-8.
std::string printable(std::string_view line) {
    line = line.substr(0, line.find_last_not_of("\r \t") + 1);
    line.remove_prefix(line.rfind('\r') + 1);
    const auto at = [line](std::size_t i) {
        return i < line.size() ? static_cast<unsigned char>(line[i]) : 0;
    };
    std::string kept;
    for (std::size_t i = 0, size = 1; i < line.size(); i += size) {
        if (line.substr(i).starts_with("\x1b[")) {
            size = std::min(line.size(), line.find_first_not_of("0123456789;?", i + 2)) + 1 - i;
            continue;
        }
        const int first = at(i);
        const std::size_t whole = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc2 ? 2 : 1;
        for (size = 1; size < whole && (at(i + size) & 0xc0) == 0x80;) ++size;
        const bool control = (first < ' ' && first != '\t') || (first >= 0x7f && first < 0xc2) ||
                             (first == 0xc2 && at(i + 1) < 0xa0);
        kept += control || size < whole ? "?" : line.substr(i, size);
    }
    return kept;
}

std::string shortened(std::string text, std::size_t longest) {
    if (text.size() <= longest) return text;
    while (longest > 0 && (text[longest] & 0xc0) == 0x80) --longest;
    return text.replace(longest, std::string::npos, "...");
}

std::vector<std::string> last_lines(std::string_view text) {
    constexpr std::size_t kMaxLines = 5, kLongest = 300;
    std::deque<std::string> lines;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(text.size(), line.size() + 1));
        if (std::string kept = printable(line); !kept.empty())
            lines.push_back(shortened(std::move(kept), kLongest));
        if (lines.size() > kMaxLines) lines.pop_front();
    }
    return {lines.begin(), lines.end()};
}

std::string quoted(const std::vector<std::string>& argv) {
    std::string line;
    for (const std::string& word : argv) {
        const bool plain = !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
            return std::isalnum(letter) != 0 ||
                   std::string_view("-_=/.,:+@%").find(static_cast<char>(letter)) != std::string_view::npos;
        });
        line.append(line.empty() ? "" : " ").append(plain ? "" : "'");
        for (const char letter : word) line += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
        line.append(plain ? "" : "'");
    }
    return line;
}

}  // namespace rankrun::launcher
