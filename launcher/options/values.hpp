// Durations, counts and signals: reading them from the command line, and wording them in messages.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace rankrun::launcher {

using Duration = std::chrono::milliseconds;

/// 500ms, 1.5m, 1h30m, 2d, Slurm's 1:00:00 and 2-00:00:00, or a bare number of seconds. Errors name `option`.
Duration parse_duration(std::string_view option, std::string_view text);
int parse_count(std::string_view option, std::string_view text, int least, int most);
/// USR1, SIGUSR1 or 10.
int parse_signal(std::string_view option, std::string_view text);

std::string duration_text(Duration duration);
std::string signal_name(int signal);
/// "1 rank", "2 ranks".
std::string counted(long long count, std::string_view noun);

}  // namespace rankrun::launcher
