// Reading durations, counts and signals as users type them.
#pragma once

#include <string_view>

#include "job/time.hpp"

namespace rankrun::launcher {

/// 500ms, 1.5m, 1h30m, 2d, Slurm's 1:00:00 and 2-00:00:00, or a bare number of seconds. Errors name `option`.
Duration parse_duration(std::string_view option, std::string_view text);
/// At least 100 ms, since a thirtieth of it is a tick.
Duration parse_link_timeout(std::string_view option, std::string_view text);
int parse_count(std::string_view option, std::string_view text, int least, int most);
/// USR1, SIGUSR1 or 10.
int parse_signal(std::string_view option, std::string_view text);

}  // namespace rankrun::launcher
