// Draws the results of --each-pair as a heat map in SVG.
#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cmath>

#include "info/stored/canvas.hpp"
#include "info/stored/pictures.hpp"
#include "job/wording.hpp"

namespace rankrun::info {
namespace {

constexpr std::size_t kLongestName = 24;

// Returns the colour for a result, given as a fraction of the typical result. It is blue above 1, pale at 1,
// and deep orange at 0.5 or less.
std::string shade(double share) {
    constexpr std::array<double, 3> kPale{226, 234, 244}, kBetter{110, 160, 225}, kWorse{240, 130, 20};
    const double far = std::min(1.0, std::abs(share - 1) * 2);
    const auto mixed = [&](std::size_t i) {
        return static_cast<int>(std::lerp(kPale.at(i), (share > 1 ? kBetter : kWorse).at(i), far));
    };
    return fmt::format("#{:02x}{:02x}{:02x}", mixed(0), mixed(1), mixed(2));
}

std::string shade_of(const launcher::History& history, double value) {
    const double typical = history.typical.value_or(value),
                 share = history.lower_is_better ? typical / value : value / typical;
    return shade(std::isnan(share) ? 1 : share);
}

}  // namespace

std::string heat_map(const launcher::History& history) {
    const std::vector<std::string>& hosts = history.hosts;
    const auto count = static_cast<double>(hosts.size());
    std::size_t longest = 0;
    for (const std::string& host : hosts)
        longest = std::max(longest, std::min(host.size(), kLongestName + 3));
    const double cell = std::clamp(900 / count, 13.0, 64.0),
                 names = Canvas::kLetter * static_cast<double>(longest) + 8;
    const double left = Canvas::kMargin + names, top = Canvas::kTop + names;
    Canvas canvas(
        std::max(left + cell * count + Canvas::kMargin, 820.0), top + cell * count + Canvas::kMargin, history,
        {{shade(1.5), "better"},
         {shade(1), "typical" + (history.typical ? ": " + launcher::figure_text(*history.typical) : "")},
         {shade(0.75), "a quarter worse"},
         {shade(0.5), "half or worse"},
         {Canvas::kRed, "failed"}});
    canvas.text(Canvas::kMargin, 82, "Where a pair ran both ways, the row's node had rank 0.");
    for (std::size_t row = 0; row < hosts.size(); ++row) {
        const double along = cell * static_cast<double>(row), middle = along + cell / 2;
        const bool suspect = std::ranges::count(history.suspects, hosts[row]) > 0;
        const std::string name = launcher::shortened(hosts[row], kLongestName),
                          style = suspect ? fmt::format(R"(fill="{}" font-weight="bold")", Canvas::kRed) : "";
        canvas.text(left - 6, top + middle, name, style + R"( text-anchor="end")");
        canvas.text(
            left + middle, top - 6, name,
            style + fmt::format(R"-( transform="rotate(-90 {:.1f} {:.1f})")-", left + middle, top - 6));
        for (std::size_t column = 0; column < hosts.size(); ++column) {
            const auto* const found = row == column ? nullptr : history.result_of(hosts[row], hosts[column]);
            if (found == nullptr) continue;
            const std::optional<double> value = found->second.value;
            const std::string words = value ? launcher::figure_text(*value) : "failed";
            const double x = left + cell * static_cast<double>(column);
            canvas.box({x, top + along, cell - 1, cell - 1}, value ? shade_of(history, *value) : Canvas::kRed,
                       fmt::format("{} with {}: {}", found->first.first, found->first.second, words));
            if (cell > Canvas::kLetter * static_cast<double>(words.size()) && cell > 40)
                canvas.text(x + cell / 2, top + middle, words,
                            value ? R"(text-anchor="middle")" : R"(text-anchor="middle" fill="white")");
        }
    }
    return canvas.finished();
}

}  // namespace rankrun::info
