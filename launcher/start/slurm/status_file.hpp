// The status file, through which the launchers tell the starter how the job ended. srun's own exit code is
// not enough: it is the worst of its tasks' codes, which is wrong once a launcher has been killed, and srun
// waits minutes for a node that is cut off. Without a shared folder, the starter has only srun's exit code.
#pragma once

#include <optional>
#include <string>

#include "job/role.hpp"

namespace rankrun::launcher {

/// Returns false if the file does not exist or cannot be written, or if the verdict was too long to include.
bool write_status_file(const std::string& path, const JobStatus& status);
/// Returns 0 on success, or else errno.
int create_status_file(const std::string& path);
std::optional<JobStatus> read_status_file(const std::string& path);

}  // namespace rankrun::launcher
