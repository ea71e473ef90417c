// How messages put durations, signals, ranks, counts and what ranks wrote.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "job/proc_id.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

std::string duration_text(Duration duration);
std::string signal_name(int signal);
/// "rank 2", "rank 2 of spawned job 1".
std::string rank_name(ProcId id);
/// "ranks 0,2-5", for as many as a line can hold. They are of one job.
std::string ranks_text(std::vector<ProcId> ranks);
/// "1 rank", "2 ranks".
std::string counted(long long count, std::string_view noun);
/// "812 KiB", "1.5 GiB".
std::string bytes_text(long long bytes);

/// A line as a terminal would have left it, with no colours, and with '?' for other control characters.
std::string printable(std::string_view line);
/// At most so many bytes of whole characters, and then "..." if there was more.
std::string shortened(std::string text, std::size_t longest);
/// The last few that are not empty, printable and shortened.
std::vector<std::string> last_lines(std::string_view text);

}  // namespace rankrun::launcher
