// rankrun-info's commands for running jobs. They print, and throw what keeps them from it.
#pragma once

#include <string>

namespace rankrun::info {

/// What the user typed.
struct LookOptions {
    std::string job, ranks, signal;
    bool json = false;
    bool goes_on = false;  ///< --watch, --follow
};

void show_jobs(const LookOptions& options);
void show_ranks(const LookOptions& options);
void show_stacks(const LookOptions& options);
void show_tail(const LookOptions& options);
void send_signal(const LookOptions& options);

}  // namespace rankrun::info
