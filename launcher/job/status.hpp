// How a job ended, as node 0 tells whoever started the launchers.
#pragma once

#include <cstdint>
#include <string>

namespace rankrun::launcher {

struct JobStatus {
    int code = 0;
    bool lost_a_launcher = false;
    bool out_of_memory = false;     ///< srun then fails, even if the job recovered
    std::int64_t input_bytes = -1;  ///< how much of stdin was read; negative if unknown
    std::string verdict;            ///< to be said after all of srun's words
    bool unlinked = false;          ///< this is from a launcher that never reached node 0
    void fields(auto& io) { io(code, lost_a_launcher, out_of_memory, input_bytes, verdict, unlinked); }
};

}  // namespace rankrun::launcher
