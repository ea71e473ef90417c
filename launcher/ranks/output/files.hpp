// The files under --output-dir. They are opened and written on other threads, so a file system that stalls
// holds up only the ranks whose output goes there.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "io/writer.hpp"
#include "job/layout.hpp"
#include "job/proc_id.hpp"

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

    struct Ranks {
        int job = 0;
        Seat seat;
        int in_job = 0;
        /// The first attempt replaces an earlier run's files, and removes those that this one has no rank
        /// for; later ones add to theirs.
        bool first = false;
    };
    /// Calls `then` once their files are open, unless that failed.
    void open(Ranks ranks, Callback then);
    /// Null if there are no files.
    Writer* writer(ProcId id, int stream);
    /// A spawned job's files are closed by the first call of the second that finds them written, and the job
    /// not among those that are still `heard` from.
    void close_later(int job) { any() ? void(over_.insert(job)) : void(); }
    void close_unless(const std::set<int>& heard);
    void add_writers(std::vector<Writer*>& writers);
    bool any() const { return !folder_.empty(); }

private:
    using Key = std::pair<ProcId, int>;  // and the stream
    struct Request : Ranks {
        Callback then;
        std::map<Key, os::UniqueFd> opened;
    };
    void open_next();
    void open_now(Request& request) const;
    void remove_stale(int ranks, bool spawned_too) const;
    std::string path_of(Key key) const;

    EventLoop& loop_;
    const std::string folder_;
    Callback on_progress_;
    std::deque<Request> requests_;  // the first is in the background
    std::map<Key, OutputFile> files_;
    std::set<int> over_;
};

}  // namespace rankrun::launcher
