// rankrun-info's commands for running jobs. Each prints its result, or throws Error if it cannot get one.
#pragma once

#include <string>

namespace rankrun::info {

/// What the user typed.
struct QueryOptions {
    std::string job, ranks, signal;
    bool json = false;
    bool goes_on = false;  ///< set by --watch or --follow
};

void show_jobs(const QueryOptions& options);
void show_ranks(const QueryOptions& options);
void show_stacks(const QueryOptions& options);
void show_tail(const QueryOptions& options);
void send_signal(const QueryOptions& options);

}  // namespace rankrun::info
