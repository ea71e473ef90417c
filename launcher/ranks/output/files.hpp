// The files that ranks' output is kept in. They are opened and written on other threads, so a file system
// that stalls holds up only the ranks whose output goes there.
#pragma once

#include <deque>
#include <map>

#include "io/writer.hpp"

namespace rankrun::launcher {

/// An open file, and its writer. A write error throws from the loop.
struct OutputFile {
    OutputFile(EventLoop& loop, os::UniqueFd file, const std::string& failure, Callback on_progress);
    os::UniqueFd fd;
    Writer writer;
};

class RankFiles {
public:
    struct Wanted {
        int job = 0;
        std::string job_id;  ///< in whose name they are claimed
        std::vector<std::string> paths;
        bool replaces = false;  ///< else they are added to
        Callback before;        ///< in the background
    };

    RankFiles(EventLoop& loop, Callback on_progress) : loop_(loop), on_progress_(std::move(on_progress)) {}

    /// Calls `then` once they are open, unless that failed.
    void open(Wanted wanted, Callback then);
    /// Null for an empty path.
    Writer* writer(const std::string& path) { return path.empty() ? nullptr : &files_.at(path).file.writer; }
    /// Closes those that are written, of the jobs that `is_over`.
    void close(const std::function<bool(int job)>& is_over);
    void add_writers(std::vector<Writer*>& writers);

private:
    struct Request : Wanted {
        Callback then;
        std::map<std::string, os::UniqueFd> opened;
    };
    struct Entry {
        Entry(int of_job, auto&&... arguments)
            : job(of_job), file(std::forward<decltype(arguments)>(arguments)...) {}
        int job;
        OutputFile file;
    };
    void open_next();

    EventLoop& loop_;
    Callback on_progress_;
    std::deque<Request> requests_;  // the first is in the background
    std::map<std::string, Entry> files_;
};

/// Removes an earlier run's files from --output-dir: those past this job's `ranks`, and perhaps spawned
/// jobs'. Throws Error if that run is not over.
void remove_stale_rank_files(const std::string& folder, const std::string& job_id, int ranks,
                             bool spawned_too);

}  // namespace rankrun::launcher
