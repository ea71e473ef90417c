// How node 0 tells the rankrun that started srun the job's exit code. srun's own is the worst of its tasks',
// which is wrong once a launcher has been killed. Without a shared home folder, srun's is all there is.
#pragma once

#include <optional>
#include <string>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Does nothing unless the environment names a status file that exists.
void write_status_file(const os::Environment& environment, int code);
void create_status_file(const std::string& path);
/// Reads the code, if there is one, and removes the file.
std::optional<int> take_status_file(const std::string& path);

}  // namespace rankrun::launcher
