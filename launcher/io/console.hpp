// rankrun's own words.
#pragma once

#include <string>
#include <string_view>

#include "job/options.hpp"

namespace rankrun::launcher {

/// `text` as whole lines, with "rankrun: " before each that is not indented.
std::string as_message(std::string_view text);

/// Writes as_message() straight to stderr; for the moments when no ranks' output is being forwarded.
void say(std::string_view text);

/// Says each of them, unless --quiet was given.
void say_notices(const Verbosity& verbosity, const std::vector<std::string>& notices);

/// Writes to stdout, or throws.
void print(const std::string& text);

/// Writes everything, however long that takes, and returns 0 or the error's number. Not for the event loop.
int write_fully(int fd, std::string_view bytes);

}  // namespace rankrun::launcher
