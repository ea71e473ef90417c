#include "hub/failure.hpp"

#include <fmt/core.h>
#include <deque>

#include "job/exit_codes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

std::string indented(const std::vector<std::string>& lines) {
    std::string text;
    for (const std::string& line : lines) text.append("\n    ").append(line);
    return text;
}

}  // namespace

std::vector<std::string> last_lines(std::string_view text) {
    constexpr std::size_t kMostLines = 5;
    constexpr std::size_t kLongest = 300;
    std::deque<std::string> lines;
    while (!text.empty()) {
        std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(text.size(), line.size() + 1));
        line = line.substr(0, line.find_last_not_of("\r \t") + 1);
        line.remove_prefix(line.rfind('\r') + 1);
        if (line.empty()) continue;
        std::size_t size = std::min(line.size(), kLongest);
        while (size > 0 && size < line.size() && (line[size] & 0xc0) == 0x80)
            --size;  // not inside a character
        std::string& kept = lines.emplace_back();
        for (std::size_t i = 0; i < size; ++i) {
            if (line.substr(i).starts_with("\x1b[")) {
                i = std::min(size, line.find_first_not_of("0123456789;?", i + 2));
            } else {
                kept += static_cast<unsigned char>(line[i]) < ' ' && line[i] != '\t' ? '?' : line[i];
            }
        }
        if (size < line.size()) kept += "...";
        if (lines.size() > kMostLines) lines.pop_front();
    }
    return {lines.begin(), lines.end()};
}

std::string rank_text(const RankEnded& ended) {
    return fmt::format("{} on {} (pid {}{}{})", rank_name(ended.id()), ended.host, ended.pid,
                       ended.gpus.empty() ? "" : ", GPU ", ended.gpus);
}

Failure failure_of(const RankEnded& ended) {
    Failure failure{ended.reason, ended.code, {ended.id()}, ended.host};
    failure.headline = fmt::format("{} {} after {}", rank_text(ended), ended.what,
                                   duration_text(Duration(ended.milliseconds)));
    failure.error_time = ended.error_time;
    const std::string said = indented(last_lines(ended.last_words)),
                      error = indented(last_lines(ended.error));
    if (!said.empty()) failure.details = "\nits last lines on stderr:" + said;
    if (said.find(error) == std::string::npos) failure.details += "\nthe error that it recorded:" + error;
    if ((ended.last_words + ended.error).find("invalid device ordinal") != std::string::npos) {
        failure.details +=
            "\nby default a rank sees only its own GPU, as device 0; a program that selects device "
            "LOCAL_RANK "
            "needs --gpu-visibility all";
    }
    return failure;
}

Failure failure_of_node(int launcher, const std::string& host, const std::string& why,
                        std::vector<ProcId> ranks) {
    std::string headline = fmt::format("lost launcher {} on {}, with {} ({})", launcher, host,
                                       counted(static_cast<long long>(ranks.size()), "rank"), why);
    return {Reason::node, kExitError, std::move(ranks), host, std::move(headline), {}};
}

const char* reason_name(Reason reason) {
    switch (reason) {
        case Reason::exit: return "exit";
        case Reason::signal: return "signal";
        case Reason::abort: return "abort";
        case Reason::hang: return "hang";
        case Reason::gpu: return "gpu";
        case Reason::node: return "node";
        case Reason::none: break;
    }
    return "none";
}

}  // namespace rankrun::launcher
