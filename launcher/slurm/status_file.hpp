// How the launchers tell the rankrun that started srun how the job ended. srun's own code is the worst of its
// tasks', which is wrong once a launcher has been killed, and it waits minutes for a node that is cut off.
// Without a shared home folder, srun's word is all there is.
#pragma once

#include <optional>
#include <string>

#include "os/environment.hpp"

namespace rankrun::launcher {

struct JobStatus {
    int code = 0;
    bool lost_a_launcher = false;
    void fields(auto& io) { io(code, lost_a_launcher); }
};

/// Does nothing unless the environment names a status file that exists.
void write_status_file(const os::Environment& environment, const JobStatus& status);
void create_status_file(const std::string& path);
std::optional<JobStatus> read_status_file(const std::string& path);

}  // namespace rankrun::launcher
