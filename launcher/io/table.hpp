// Formats tables for a terminal.
#pragma once

#include <string>
#include <vector>

namespace rankrun::info {

using Row = std::vector<std::string>;

/// Returns the rows as text in aligned columns. An empty cell is shown as "-".
std::string aligned(const std::vector<Row>& rows);

}  // namespace rankrun::info
