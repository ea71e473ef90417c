// Prints rankrun's own messages.
#pragma once

#include <string>
#include <string_view>

#include "job/options.hpp"

namespace rankrun::launcher {

/// Returns `text` as whole lines, with "rankrun: " before each line that is not indented.
std::string as_message(std::string_view text);

/// Writes as_message(text) straight to stderr. Use it only while no rank output is being forwarded.
void say(std::string_view text);

/// Prints each notice with say(), unless --quiet was given.
void say_notices(const Verbosity& verbosity, const std::vector<std::string>& notices);

/// Writes `text` to stdout. Throws if that fails.
void print(const std::string& text);

/// Writes all of `bytes`, and returns 0 or an errno value. It blocks for as long as that takes, so do not
/// call it on the event loop.
int write_fully(int fd, std::string_view bytes);

}  // namespace rankrun::launcher
