// The files under --output-dir. They are opened and written on other threads, so a file system that stalls
// holds up only the ranks whose output goes there.
#pragma once

#include <deque>
#include <map>

#include "io/writer.hpp"
#include "job/layout.hpp"

namespace rankrun::launcher {

/// An open file, and its writer. A write error throws from the loop.
struct OutputFile {
    OutputFile(EventLoop& loop, os::UniqueFd file, const std::string& failure, Callback on_progress);
    os::UniqueFd fd;
    Writer writer;
};

class RankFiles {
public:
    /// With no `folder` there are no files.
    RankFiles(EventLoop& loop, std::string folder, Callback on_progress);

    /// Opens the files of a seat's ranks, and then calls `then`, unless that failed. The `first` attempt
    /// replaces an earlier job's files, and removes those beyond the job's `ranks`; later ones add to theirs.
    void open(const Seat& seat, int ranks, bool first, Callback then);
    /// Null if there are no files.
    Writer* writer(int rank, int stream);
    void add_writers(std::vector<Writer*>& writers);
    bool any() const { return !folder_.empty(); }

private:
    using Key = std::pair<int, int>;  // rank and stream
    struct Request {
        Seat seat;
        int ranks;
        bool first;
        Callback then;
        std::map<Key, os::UniqueFd> opened;
    };
    void open_next();
    void open_now(Request& request) const;
    void remove_stale(int ranks) const;
    std::string path_of(Key key) const;

    EventLoop& loop_;
    const std::string folder_;
    Callback on_progress_;
    std::deque<Request> requests_;  // the first is in the background
    std::map<Key, OutputFile> files_;
};

}  // namespace rankrun::launcher
