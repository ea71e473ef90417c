#include "hub/blame.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cctype>

#include "hub/failure.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// The words of gloo, NCCL, torch's store, UCX, the MPIs and the C library.
constexpr std::array kEchoes{"Connection closed", "Connection reset",   "connection reset",
                             "Broken pipe",       "Connection refused", "remote process exited",
                             "Socket closed",     "socket closed",      "ncclRemoteError",
                             "Endpoint timeout",  "Failed to recv"};

// Warnings from the way out often follow an error's own line.
std::string telling_line(const RankEnded& ended) {
    if (const auto lines = last_lines(ended.error.substr(0, ended.error.find('\n'))); !lines.empty())
        return lines[0];
    const std::vector<std::string> lines = last_lines(ended.last_words);
    const auto error = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
        return line.find("Error: ") != std::string::npos || line.find("what():") != std::string::npos;
    });
    return error != lines.rend() ? *error : lines.empty() ? "" : lines.back();
}

bool crashed(const RankEnded& ended) {
    const int signal = ended.exit_code - exit_code_for_signal(0);
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL;
}

}  // namespace

bool is_echo(const RankEnded& ended) {
    if (ended.out_of_memory || ended.reason == Reason::hang || ended.reason == Reason::gpu ||
        (ended.reason == Reason::signal && ended.exit_code != exit_code_for_signal(SIGABRT)))
        return false;
    std::string said = ended.error;
    for (const std::string& line : said.empty() ? last_lines(ended.last_words) : std::vector<std::string>())
        said += line;
    return std::any_of(kEchoes.begin(), kEchoes.end(),
                       [&said](const char* echo) { return said.find(echo) != std::string::npos; });
}

void OtherFailures::note(const RankEnded& ended) {
    const bool told = ended.stopped || is_stop_signal(ended.exit_code - exit_code_for_signal(0));
    if (ended.error.empty() && (ended.reason == Reason::none || (told && !crashed(ended)))) return;
    const std::string words = telling_line(ended),
                      what = told && !crashed(ended) ? "recorded an error" : ended.what;
    if (told && words.starts_with("SignalException")) return;  // torch's record of being stopped

    std::string key = words;
    std::erase_if(key, [](unsigned char letter) { return std::isdigit(letter) != 0; });
    Ending& ending = endings_[fmt::format("{} {} {}", ended.job, what, key)];
    if (ending.ranks.empty() || (ended.error_time != 0 && ended.error_time < ending.error_time))
        ending = {std::move(ending.ranks), what, words, ended.error_time, is_echo(ended)};
    ending.ranks.push_back(ended.id());
}

std::string OtherFailures::text(std::int64_t blamed_at) const {
    constexpr std::size_t kMostEndings = 8;
    std::vector<const Ending*> endings;
    for (const auto& [key, ending] : endings_) endings.push_back(&ending);
    // The likeliest causes first: no echo, recorded early, and rare.
    const auto place = [](const Ending* each) {
        return std::tuple(each->echo, each->error_time == 0, each->error_time, each->ranks.size());
    };
    std::stable_sort(endings.begin(), endings.end(), [&](auto* a, auto* b) { return place(a) < place(b); });

    std::string text = endings.empty() ? "" : "\nother ranks that failed:";
    for (std::size_t i = 0; i < std::min(endings.size(), kMostEndings); ++i) {
        const Ending& each = *endings[i];
        const bool earlier = each.error_time != 0 && each.error_time < blamed_at && !each.echo;
        std::string what = each.what;
        if (each.ranks.size() > 1 && what.starts_with("was ")) what.replace(0, 3, "were");
        text += fmt::format("\n    {}{} {}{}{}", earlier ? "before that, " : "", ranks_text(each.ranks), what,
                            each.words.empty() ? "" : ": ", each.words);
    }
    if (endings.size() > kMostEndings)
        text += fmt::format("\n    and {} more", endings.size() - kMostEndings);
    return text;
}

}  // namespace rankrun::launcher
