// A history as SVG.
#pragma once

#include "inspect/history.hpp"

namespace rankrun::info {

/// A row for each rank, with a bar for each of its processes.
std::string timeline(const launcher::History& history);
/// A square for each pair of nodes.
std::string heat_map(const launcher::History& history);

}  // namespace rankrun::info
