#include "hub/failure.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cctype>

#include "diagnosis/stderr_tail.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

std::string indented(const std::vector<std::string>& lines) {
    std::string text;
    for (const std::string& line : lines) text.append("\n    ").append(line);
    return text;
}

// What gloo, NCCL, torch's store, UCX, the MPI libraries and the C library print when they lose a peer.
constexpr std::array kLostPeerTexts{"Connection closed", "Connection reset",   "connection reset",
                                    "Broken pipe",       "Connection refused", "remote process exited",
                                    "Socket closed",     "socket closed",      "ncclRemoteError",
                                    "Endpoint timeout",  "Failed to recv"};

// Returns the line that best explains the rank's failure. That is not always the last line on stderr, because
// warnings printed during shutdown often follow the error.
std::string telling_line(const RankEnded& ended) {
    if (const auto lines = last_lines(ended.error.substr(0, ended.error.find('\n'))); !lines.empty())
        return lines[0];
    const std::vector<std::string> lines = last_lines(ended.stderr_tail);
    const auto error = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
        return line.find("Error: ") != std::string::npos || line.find("what():") != std::string::npos;
    });
    return error != lines.rend() ? *error : lines.empty() ? "" : lines.back();
}

std::string without_digits(std::string line) {
    std::erase_if(line, [](unsigned char letter) { return std::isdigit(letter) != 0; });
    return line;
}

bool crashed(const RankEnded& ended) {
    const int signal = ended.exit_code - exit_code_for_signal(0);
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL;
}

}  // namespace

std::string rank_text(const RankEnded& ended) {
    if (ended.pid == 0) return fmt::format("{} on {}", rank_name(ended.id()), ended.host);
    return fmt::format("{} on {} (pid {}{}{})", rank_name(ended.id()), ended.host, ended.pid,
                       ended.gpus.empty() ? "" : ", GPU ", ended.gpus);
}

Failure failure_of(const RankEnded& ended) {
    Failure failure{ended.reason, ended.code, {ended.id()}, ended.host};
    failure.headline = fmt::format("{} {} after {}", rank_text(ended), ended.what,
                                   duration_text(Duration(ended.milliseconds)));
    failure.error_time = ended.error_time;
    failure.lacks_gpu = ended.lacks_gpu;
    failure.error_line = telling_line(ended);
    const std::string said = indented(last_lines(ended.stderr_tail)),
                      error = indented(last_lines(ended.error));
    if (!said.empty()) failure.details = "\nits last lines on stderr:" + said;
    if (said.find(error) == std::string::npos) failure.details += "\nthe error that it recorded:" + error;
    if ((ended.stderr_tail + ended.error).find("invalid device ordinal") != std::string::npos)
        failure.details += '\n' + ended.ordinal_hint;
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

bool is_secondary(const RankEnded& ended) {
    if (ended.out_of_memory || ended.reason == Reason::hang || ended.reason == Reason::gpu ||
        (ended.reason == Reason::signal && ended.exit_code != exit_code_for_signal(SIGABRT)))
        return false;
    // NCCL's watchdog prints long backtraces after its message, so this looks beyond the last lines.
    if (shows_timeout(ended.error.empty() ? ended.stderr_tail : ended.error)) return true;
    std::string said = ended.error;
    for (const std::string& line : said.empty() ? last_lines(ended.stderr_tail) : std::vector<std::string>())
        said += line;
    return std::ranges::any_of(
        kLostPeerTexts, [&said](const char* secondary) { return said.find(secondary) != std::string::npos; });
}

void OtherFailures::note(const RankEnded& ended) {
    const bool by_stop_signal = is_stop_signal(ended.exit_code - exit_code_for_signal(0));
    const bool told = (ended.stopped || by_stop_signal) && !crashed(ended);
    const std::string line = telling_line(ended);
    // A rank may have been about to report the real cause when it was told to stop.
    const bool has_own_error = ended.reason == Reason::exit && !by_stop_signal && !line.empty() &&
                               line != "Terminated" && !is_secondary(ended);
    if (ended.error.empty() && (ended.reason == Reason::none || (told && !has_own_error))) return;
    // torch records this error when it is told to stop.
    if (told && line.find("SignalException") != std::string::npos) return;
    std::string what = ended.what;
    if (told) what = ended.error.empty() ? what + " after the order to stop" : "recorded an error";

    Ending& ending = endings_[fmt::format("{} {} {}", ended.job, what, without_digits(line))];
    if (ending.ranks.empty() || (ended.error_time != 0 && ended.error_time < ending.error_time))
        ending = {std::move(ending.ranks), what, line, ended.error_time, is_secondary(ended)};
    ending.ranks.push_back(ended.id());
}

std::string OtherFailures::text(const Failure& blamed) const {
    constexpr std::size_t kMaxEndings = 8;
    std::vector<const Ending*> endings;
    for (const auto& [key, ending] : endings_) endings.push_back(&ending);
    // List the likeliest causes first: failures that are not secondary, then those recorded earliest, then
    // those that the fewest ranks share.
    const auto place = [](const Ending* each) {
        return std::tuple(each->secondary, each->error_time == 0, each->error_time, each->ranks.size());
    };
    std::ranges::stable_sort(endings, [&](auto* a, auto* b) { return place(a) < place(b); });

    std::string text = endings.empty() ? "" : "\nother ranks that failed:";
    for (std::size_t i = 0; i < std::min(endings.size(), kMaxEndings); ++i) {
        const Ending& each = *endings[i];
        const bool earlier = each.error_time != 0 && each.error_time < blamed.error_time && !each.secondary;
        std::string what = each.what;
        if (each.ranks.size() > 1 && what.starts_with("was ")) what.replace(0, 3, "were");
        if (!each.line.empty())
            what += without_digits(each.line) == without_digits(blamed.error_line) ? ", with the same error"
                                                                                   : ": " + each.line;
        text += fmt::format("\n    {}{} {}", earlier ? "before that, " : "", ranks_text(each.ranks), what);
    }
    if (endings.size() > kMaxEndings) text += fmt::format("\n    and {} more", endings.size() - kMaxEndings);
    return text;
}

}  // namespace rankrun::launcher
