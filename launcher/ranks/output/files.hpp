// The files that keep the ranks' output. They are opened and written on other threads, so a stalled file
// system holds up only the ranks whose output goes there.
#pragma once

#include <deque>
#include <map>

#include "io/writer.hpp"

namespace rankrun::launcher {

/// An open file and its writer. A write error is thrown from the loop.
struct OutputFile {
    OutputFile(EventLoop& loop, os::UniqueFd file, const std::string& failure, Callback on_progress);
    os::UniqueFd fd;
    Writer writer;
};

class RankFiles {
public:
    struct Wanted {
        int job = 0;
        std::string job_id;  ///< the job that claims the files; see io/file_claim.hpp
        std::vector<std::string> paths;
        bool replaces = false;  ///< truncate the files instead of appending to them
        Callback before;        ///< runs on the background thread, before the files are opened
    };

    RankFiles(EventLoop& loop, Callback on_progress) : loop_(loop), on_progress_(std::move(on_progress)) {}

    /// Opens the files in the background, and then calls `then`. If that fails, `then` is not called.
    void open(Wanted wanted, Callback then);
    /// Returns the writer of an open file, or null if `path` is empty.
    Writer* writer(const std::string& path) { return path.empty() ? nullptr : &files_.at(path).file.writer; }
    /// Closes the files that are completely written and belong to a job for which `is_over` returns true.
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
    std::deque<Request> requests_;  // the first one is being opened in the background
    std::map<std::string, Entry> files_;
};

/// Removes an earlier run's files from --output-dir: those of ranks numbered `ranks` or higher, and those of
/// spawned jobs if `spawned_too` is set. Throws Error if that run is still going.
void remove_stale_rank_files(const std::string& folder, const std::string& job_id, int ranks,
                             bool spawned_too);

}  // namespace rankrun::launcher
