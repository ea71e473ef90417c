// Draws a job's history as an SVG picture.
#pragma once

#include "inspect/history.hpp"

namespace rankrun::info {

/// Returns a picture with a row for each rank, and a bar for each of that rank's processes.
std::string timeline(const launcher::History& history);
/// Returns a picture with a square for each pair of nodes.
std::string heat_map(const launcher::History& history);
/// Returns a picture with a bar for each node.
std::string bar_chart(const launcher::History& history);

}  // namespace rankrun::info
