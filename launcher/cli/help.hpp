// rankrun --help: one screen for the common cases, and the rest by topic.
#pragma once

#include <string>

namespace rankrun::launcher {

/// `topic` is "all", or a word in the titles of groups of options. Any other gives the first screen.
std::string help_text(const std::string& topic);

}  // namespace rankrun::launcher
