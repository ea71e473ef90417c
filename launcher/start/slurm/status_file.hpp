// How the launchers tell the rankrun that started srun how the job ended. srun's own code is the worst of its
// tasks', which is wrong once a launcher has been killed, and it waits minutes for a node that is cut off.
// Without a shared folder, srun's word is all there is.
#pragma once

#include <optional>
#include <string>

#include "job/role.hpp"

namespace rankrun::launcher {

/// False unless the file exists, and can be written.
bool write_status_file(const std::string& path, const JobStatus& status);
/// Returns 0, or the error's number.
int create_status_file(const std::string& path);
std::optional<JobStatus> read_status_file(const std::string& path);

}  // namespace rankrun::launcher
