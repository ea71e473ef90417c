// rankrun's own words.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "options/options.hpp"

namespace rankrun::launcher {

/// `text` as whole lines, with "rankrun: " before each that is not indented.
std::string own_words(std::string_view text);

/// Writes own_words() straight to stderr; for the moments when no ranks' output is being forwarded.
void say(std::string_view text);

/// Says each of them, unless --quiet was given.
void say_notices(const Options& options, const std::vector<std::string>& notices);

/// Writes everything, and returns 0 or the error's number. A non-blocking descriptor that is full is waited
/// for, up to `patience` at a time unless that is negative.
int write_fully(int fd, std::string_view bytes,
                std::chrono::milliseconds patience = std::chrono::milliseconds(-1));

}  // namespace rankrun::launcher
