// Draws the results of --each-node as a bar chart in SVG.
#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "info/stored/canvas.hpp"
#include "info/stored/pictures.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::info {

std::string bar_chart(const launcher::History& history) {
    constexpr double kWidth = 900, kRowHeight = 20, kFigureWidth = 110;
    constexpr std::size_t kLongestHost = 24;
    std::size_t longest = 0;
    for (const std::string& host : history.hosts)
        longest = std::max(longest, std::min(host.size(), kLongestHost + 3));
    double largest = 0;
    for (const auto& [hosts, result] : history.pairs)
        largest = std::max(largest, std::abs(result.value.value_or(0)));
    const double left = Canvas::kMargin + Canvas::kLetter * static_cast<double>(longest) + 8,
                 bottom = Canvas::kTop + kRowHeight * static_cast<double>(history.hosts.size());
    const auto length_of = [&](double value) {
        return largest > 0 ? std::min(std::abs(value) / largest, 1.0) * (kWidth - left - kFigureWidth) : 0;
    };
    Canvas canvas(
        kWidth, bottom + Canvas::kMargin, history,
        {{Canvas::kBlue, history.lower_is_better ? "good (lower is better)" : "good (higher is better)"},
         {Canvas::kOrange, "poor"},
         {Canvas::kRed, "failed"},
         {Canvas::kGrey,
          "typical" + (history.typical ? ": " + launcher::figure_text(*history.typical) : "")}});
    if (history.typical)
        canvas.vertical(left + length_of(*history.typical), Canvas::kTop - 6, bottom, Canvas::kGrey);
    double top = Canvas::kTop;
    for (const std::string& host : history.hosts) {
        const bool suspect = std::ranges::count(history.suspects, host) > 0;
        const std::string style = suspect ? fmt::format(R"(fill="{}" font-weight="bold")", Canvas::kRed) : "";
        const double middle = top + kRowHeight / 2 - 2;
        canvas.text(left - 6, middle, launcher::shortened(host, kLongestHost),
                    style + R"( text-anchor="end")");
        if (const auto* const found = history.result_of(host, host)) {
            const std::optional<double> value = found->second.value;
            const std::string words = value ? launcher::figure_text(*value) : "failed";
            const double length = value ? length_of(*value) : kRowHeight;
            canvas.box({left, top, length, kRowHeight - 4},
                       !value    ? Canvas::kRed
                       : suspect ? Canvas::kOrange
                                 : Canvas::kBlue,
                       fmt::format("{}: {}", host, os::join(found->second.tries, ", ")));
            const bool is_unsteady =
                suspect && std::ranges::count(found->second.tries, words) < std::ssize(found->second.tries);
            canvas.text(left + length + 6, middle, is_unsteady ? words + " at best" : words, style);
        }
        top += kRowHeight;
    }
    return canvas.finished();
}

}  // namespace rankrun::info
