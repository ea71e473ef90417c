// The subcommands of rankrun-info that work on running jobs. Each prints its result, or throws Error.
#pragma once

#include <string>

namespace rankrun::info {

struct QueryOptions {
    std::string job, ranks, signal, length, hang_after;
    int pid = 0;
    bool json = false, all_threads = false;
    bool goes_on = false;  ///< --watch or --follow
};

void show_jobs(const QueryOptions& options);
void show_ranks(const QueryOptions& options);
void show_stacks(const QueryOptions& options);
void show_tail(const QueryOptions& options);
void send_signal(const QueryOptions& options);
/// Returns false if the job hangs or has a slow rank.
bool explain_job(const QueryOptions& options);

}  // namespace rankrun::info
