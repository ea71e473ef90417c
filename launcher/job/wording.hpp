// How messages put durations, signals, ranks and counts.
#pragma once

#include <string>
#include <string_view>

#include "job/proc_id.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

std::string duration_text(Duration duration);
std::string signal_name(int signal);
/// "rank 2", "rank 2 of spawned job 1".
std::string rank_name(ProcId id);
/// "1 rank", "2 ranks".
std::string counted(long long count, std::string_view noun);

}  // namespace rankrun::launcher
