// rankrun-info report: a stored report as text, or as a picture.
#pragma once

#include <string>

namespace rankrun::info {

/// Prints the summary. It also writes the picture, unless `svg` is empty.
void show_report(const std::string& path, const std::string& svg);

}  // namespace rankrun::info
