// Reads the end of a rank's stderr for signs of why it failed.
#pragma once

#include <string>
#include <string_view>

namespace rankrun::launcher {

/// Whether a library of collectives says that it gave up waiting for other ranks.
bool shows_timeout(std::string_view text);
/// Whether such a library says that, or that another rank has closed its connection.
bool shows_missing_rank(std::string_view text);
/// Whether that error is one that another rank's exit can cause.
bool may_follow_an_exit(std::string_view text);

/// Returns the last few kilobytes of `text`. What Python's faulthandler prints at a crash can be much longer,
/// and so becomes one line with the frames of the thread that crashed.
std::string condensed_tail(std::string_view text);

}  // namespace rankrun::launcher
