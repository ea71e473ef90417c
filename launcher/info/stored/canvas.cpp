#include "info/stored/canvas.hpp"

#include <fmt/core.h>

#include "job/wording.hpp"

namespace rankrun::info {
namespace {

// The text is already UTF-8 without control characters. XML also forbids U+FFFE and U+FFFF, so those are
// replaced.
std::string escaped(std::string_view words) {
    std::string text;
    for (const char letter : words) {
        text += letter == '<'   ? "&lt;"
                : letter == '>' ? "&gt;"
                : letter == '&' ? "&amp;"
                                : std::string(1, letter);
        if (text.ends_with("\xef\xbf\xbe") || text.ends_with("\xef\xbf\xbf")) text.back() = '\xbd';
    }
    return text;
}

}  // namespace

Canvas::Canvas(double width, double height, const launcher::History& history,
               const std::vector<std::pair<std::string, std::string>>& legend)
    : svg_(fmt::format(
          R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" {2})"
          "\n",
          width, height, kPictureStyle)) {
    const auto letters = static_cast<std::size_t>((width - 2 * kMargin) / kLetter) - 3;
    box({0, 0, width, height}, "white");
    text(kMargin, 20, launcher::shortened(history.command, letters), R"(font-weight="bold")");
    text(kMargin, 40, launcher::shortened("ended " + ending_text(history), letters));
    double x = kMargin;
    for (const auto& [colour, meaning] : legend) {
        box({x, 56, 12, 12}, colour);
        text(x + 17, 62, meaning);
        x += 36 + kLetter * static_cast<double>(meaning.size());
    }
}

void Canvas::box(Box where, std::string_view colour, std::string_view tip) {
    svg_ += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.2f}" fill="{}")", where.x,
                        where.y, where.width, where.height, colour);
    svg_ += tip.empty() ? "/>\n" : "><title>" + escaped(tip) + "</title></rect>\n";
}

void Canvas::text(double x, double y, std::string_view words, std::string_view style) {
    svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" dy="0.35em" {}>{}</text>)"
                        "\n",
                        x, y, style, escaped(words));
}

void Canvas::vertical(double x, double top, double bottom, std::string_view colour) {
    svg_ += fmt::format(R"(<path d="M{:.1f} {:.1f}V{:.1f}" stroke="{}"/>)"
                        "\n",
                        x, top, bottom, colour);
}

}  // namespace rankrun::info
