// An SVG that is written a shape at a time. All words are escaped here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/history.hpp"

namespace rankrun::info {

/// The end of a picture's first line, by which it is known again.
constexpr std::string_view kPictureStyle = R"(font-family="monospace" font-size="12" fill="#222">)";

class Canvas {
public:
    static constexpr double kMargin = 16, kLetter = 7.3;  ///< the width of one, at the usual size
    static constexpr double kTop = 92;                    ///< below the heading and the legend
    static constexpr const char *kBlue = "#3b7dd8", *kRed = "#c62828", *kOrange = "#f2a03d",
                                *kGrey = "#b4b9c0";

    /// It begins with the command, how that ended, and a legend of colours with their meanings.
    Canvas(double width, double height, const launcher::History& history,
           const std::vector<std::pair<std::string, std::string>>& legend);

    struct Box {
        double x = 0, y = 0, width = 0, height = 0;
    };
    /// `tip` shows under the pointer.
    void box(Box where, std::string_view colour, std::string_view tip = "");
    /// `y` is the middle of the line, and `style` more attributes.
    void text(double x, double y, std::string_view words, std::string_view style = "");
    void vertical(double x, double top, double bottom, std::string_view colour);

    std::string finished() const { return svg_ + "</svg>\n"; }

private:
    std::string svg_;
};

}  // namespace rankrun::info
