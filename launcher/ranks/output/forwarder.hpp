// All of a launcher's output: its ranks' streams and its own messages, on their way to stdout, stderr and
// files.
#pragma once

#include <array>
#include <list>
#include <map>
#include <set>

#include "job/options.hpp"
#include "job/proc_id.hpp"
#include "ranks/output/files.hpp"
#include "ranks/output/route.hpp"
#include "ranks/output/stream.hpp"

namespace rankrun::launcher {

constexpr const char* kDroppedOutput = "dropped output that its reader did not take";

class Forwarder {
public:
    Forwarder(EventLoop& loop, const OutputOptions& options);

    /// A rank's files must be open before it is.
    RankFiles& files() { return files_; }
    /// The stdout and stderr for a rank's next process.
    std::array<os::UniqueFd, 2> open(ProcId id, const std::array<Route, 2>& routes, bool alone);
    int descriptors_per_rank() const { return keeps_files_ ? 4 : 2; }
    /// Takes one more file, whose writer finish() waits for. `failure` begins the error for a failed write.
    Writer& adopt(os::UniqueFd file, const std::string& failure);
    RecentOutput& recent() { return recent_; }
    /// Whether a rank may be waiting for rankrun's reader.
    bool holds_ranks_up() const { return !paused_.empty(); }
    Sink& sink_for(int stream) { return stream == STDOUT_FILENO ? sinks_.front() : sinks_.back(); }

    /// For text that a rank sends by another way than its pipes. False if it cannot be taken.
    bool print(ProcId id, int stream, std::string text);
    /// Forwards what a rank which has died wrote, and returns the end of its stderr: if it `failed`, even
    /// into a full sink.
    std::string stderr_tail(ProcId id, bool failed);
    /// Frees what a spawned job that is over no longer needs, now or at a later call.
    void forget(int job);
    /// The ranks are gone: forward what is left in their pipes, and wait for no more.
    void expect_no_more();
    void say(std::string_view text);
    void copy_window_size() const;

    /// Calls `done` once everything is written, or the reader has taken nothing for `patience`.
    /// A later call replaces the patience.
    void finish(std::optional<Duration> patience, std::function<void(bool complete)> done);
    /// Counts up as the readers take bytes.
    std::uint64_t progress();
    /// For an exit that cannot wait for that: blocks for a moment, unless all is written.
    void flush_briefly();

private:
    // AMD's Zen 3 copies 18 times slower to a place that lies 1 to 31 bytes further into its page than the
    // source. A pipe's bytes begin with a page, and a writer's queue just after, so these begin far from
    // both.
    struct alignas(4096) ReadBuffer {
        std::array<char, 2048> unused;
        std::array<char, std::size_t{128} * 1024> bytes;
    };

    std::vector<Writer*> writers();
    void widen(int from, int to);
    void make_progress();
    bool all_written();
    void check_reader();

    EventLoop& loop_;
    Buffering buffering_;
    bool keeps_files_;
    std::set<int> over_;  // the spawned jobs that are, if there are files
    RankFiles files_;
    RecentOutput recent_;
    std::list<OutputFile> adopted_;
    std::unique_ptr<ReadBuffer> buffer_;
    std::list<Sink> sinks_;  // one, if stdout and stderr are the same file
    std::list<Stream> streams_;
    std::map<ProcId, std::array<Stream*, 2>> latest_;
    std::vector<Stream*> paused_;
    std::size_t unfinished_ = 0;
    int open_streams_ = 0, widened_ = 0;

    std::function<void(bool)> done_;
    Duration patience_{};
    std::uint64_t seen_progress_ = 0;
    Timer reader_check_;
};

}  // namespace rankrun::launcher
