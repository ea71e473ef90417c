// How the launchers tell the rankrun that started srun how the job ended. srun's own code is the worst of its
// tasks', which is wrong once a launcher has been killed, and it waits minutes for a node that is cut off.
// Without a shared folder, srun's word is all there is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "os/environment.hpp"

namespace rankrun::launcher {

struct JobStatus {
    int code = 0;
    bool lost_a_launcher = false;
    bool out_of_memory = false;     ///< srun then fails, even if the job recovered
    std::int64_t input_bytes = -1;  ///< how much of stdin was read; negative if unknown
    std::string verdict;            ///< to be said after all of srun's words
    void fields(auto& io) { io(code, lost_a_launcher, out_of_memory, input_bytes, verdict); }
};

/// False unless the environment names a status file that exists, and that can be written.
bool write_status_file(const os::Environment& environment, const JobStatus& status);
/// Returns 0, or the error's number.
int create_status_file(const std::string& path);
std::optional<JobStatus> read_status_file(const std::string& path);

}  // namespace rankrun::launcher
