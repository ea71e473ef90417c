// `rankrun-info report`, which shows a stored report as text or as a picture.
#pragma once

#include <string>

namespace rankrun::info {

/// Prints a summary of the report at `path`. Unless `svg` is empty, it also writes a picture to that file.
void show_report(const std::string& path, const std::string& svg);

}  // namespace rankrun::info
