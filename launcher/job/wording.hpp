// How messages put durations, signals and counts.
#pragma once

#include <string>
#include <string_view>

#include "job/time.hpp"

namespace rankrun::launcher {

std::string duration_text(Duration duration);
std::string signal_name(int signal);
/// "1 rank", "2 ranks".
std::string counted(long long count, std::string_view noun);

}  // namespace rankrun::launcher
