// The text of `rankrun --help`: one screen for the common cases, and the rest by topic.
#pragma once

#include <string>

namespace rankrun::launcher {

/// `topic` is "all", or a word from the title of an option group. Any other topic returns the first screen.
std::string help_text(const std::string& topic);

}  // namespace rankrun::launcher
