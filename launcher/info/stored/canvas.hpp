// Builds an SVG picture one shape at a time. All text is escaped for XML here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/history.hpp"

namespace rankrun::info {

/// The end of a picture's first line. rankrun-info recognizes its own pictures by it.
constexpr std::string_view kPictureStyle = R"(font-family="monospace" font-size="12" fill="#222">)";

class Canvas {
public:
    static constexpr double kMargin = 16, kLetter = 7.3;  ///< kLetter is a letter's width at the default size
    static constexpr double kTop = 92;  ///< where the space below the heading and the legend begins
    static constexpr const char *kBlue = "#3b7dd8", *kRed = "#c62828", *kOrange = "#f2a03d",
                                *kGrey = "#b4b9c0";

    /// Starts the picture with the job's command, how the job ended, and a legend of (colour, meaning) pairs.
    Canvas(double width, double height, const launcher::History& history,
           const std::vector<std::pair<std::string, std::string>>& legend);

    struct Box {
        double x = 0, y = 0, width = 0, height = 0;
    };
    /// Draws a rectangle. `tip` is its tooltip.
    void box(Box where, std::string_view colour, std::string_view tip = "");
    /// Draws a line of text. `y` is its vertical middle, and `style` holds extra SVG attributes.
    void text(double x, double y, std::string_view words, std::string_view style = "");
    void vertical(double x, double top, double bottom, std::string_view colour);

    std::string finished() const { return svg_ + "</svg>\n"; }

private:
    std::string svg_;
};

}  // namespace rankrun::info
