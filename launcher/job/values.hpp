// Parsers for durations, counts and signals as users type them.
#pragma once

#include <string_view>

#include "job/time.hpp"

namespace rankrun::launcher {

/// Accepts 500ms, 1.5m, 1h30m, 2d, Slurm's 1:00:00 and 2-00:00:00, or a bare number of seconds. Error
/// messages name `option`.
Duration parse_duration(std::string_view option, std::string_view text);
/// Accepts 100 ms to one day. The lower limit exists because such a deadline is counted in ticks.
Duration parse_deadline(std::string_view option, std::string_view text);
int parse_count(std::string_view option, std::string_view text, int least, int most);
/// Accepts forms such as USR1, SIGUSR1 and 10.
int parse_signal(std::string_view option, std::string_view text);

}  // namespace rankrun::launcher
