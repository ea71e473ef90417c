// Formats durations, signals, ranks, counts and the ranks' output for use in messages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "job/proc_id.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

std::string duration_text(Duration duration);
std::string signal_name(int signal);
/// Returns a name such as "rank 2" or "rank 2 of spawned job 1".
std::string rank_name(ProcId id);
/// Returns a list such as "ranks 0,2-5", shortened to fit on a line. The ranks must belong to one job.
std::string ranks_text(const std::vector<ProcId>& ranks);
/// Returns ascending numbers as a list such as "0,2-5". Those beyond about `longest` bytes are only counted.
std::string ranges_text(const std::vector<int>& numbers, std::size_t longest = std::string::npos);
/// Returns a phrase such as "1 rank" or "2 ranks".
std::string counted(long long count, std::string_view noun);
/// Returns a size such as "812 KiB" or "1.5 GiB".
std::string bytes_text(long long bytes);

/// Returns a line as it would end up on a terminal, without colours, and with '?' in place of other control
/// characters.
std::string printable(std::string_view line);
/// Cuts `text` to at most `longest` bytes without splitting a character, and appends "..." if it was cut.
std::string shortened(std::string text, std::size_t longest);
/// Returns the last few non-empty lines of `text`, each made printable and shortened.
std::vector<std::string> last_lines(std::string_view text);

/// Joins the arguments into one line, quoted as a shell needs them.
std::string quoted(const std::vector<std::string>& argv);

}  // namespace rankrun::launcher
