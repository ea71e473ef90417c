// Forwards all of a launcher's output, both its ranks' streams and its own messages, to stdout, stderr and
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

    /// A rank's files must be opened through this before open() is called for the rank.
    RankFiles& files() { return files_; }
    /// Adds another process's stdout and stderr, which must stay open, as the next console. Console 0 is this
    /// process's own.
    void add_console(int out, int err);
    /// Creates the stdout and stderr for a rank's next process, and returns the ends that the rank writes to.
    std::array<os::UniqueFd, 2> open(ProcId id, const std::array<Route, 2>& routes, bool alone,
                                     std::size_t console = 0);
    /// Calls `done` once everything that a dead rank wrote has reached its console.
    void when_written(ProcId id, std::size_t console, Callback done);
    int descriptors_per_rank() const { return keeps_files_ ? 4 : 2; }
    /// Takes over one more file, and returns its writer, which finish() also waits for. `failure` is the
    /// start of the error message for a failed write.
    Writer& adopt(os::UniqueFd file, const std::string& failure);
    RecentOutput& recent() { return recent_; }
    /// Whether a rank may be blocked because the reader of rankrun's output is slow.
    bool holds_ranks_up() const { return !paused_.empty(); }
    Sink& sink_for(int stream, std::size_t console = 0) {
        return *consoles_.at(console).at(stream == STDOUT_FILENO ? 0 : 1);
    }

    /// Prints text that a rank has sent by some other way than its pipes. Returns false if the text cannot be
    /// accepted.
    bool print(ProcId id, int stream, std::string text);
    /// Forwards what a dead rank has written, and returns its stderr tail. If the rank `failed`, its stderr
    /// is forwarded even into a full sink.
    std::string stderr_tail(ProcId id, bool failed);
    /// Frees the resources of a spawned job that has ended. Whatever is still in use is freed by a later
    /// call.
    void forget(int job);
    /// Call this when the ranks are gone. It forwards what is left in their pipes, and waits for nothing
    /// more.
    void expect_no_more();
    /// Makes expect_no_more() keep the pipes that a rank's background processes still hold, for hand_over().
    void keep_open_pipes() { keeps_open_pipes_ = true; }
    /// Call this just before exiting. It leaves a small process behind for each such pipe, which copies what
    /// arrives there later to the pipe's console.
    void hand_over();
    void say(std::string_view text);
    void copy_window_size() const;

    /// Calls `done` when everything is written, or when the reader has consumed nothing for `patience`. A
    /// later call replaces the patience.
    void finish(std::optional<Duration> patience, std::function<void(bool complete)> done);
    /// Returns a counter that rises as the readers consume bytes.
    std::uint64_t progress();
    /// Blocks until everything is written, but only for a moment. This is for an exit that cannot wait for
    /// finish().
    void flush_briefly();

private:
    // AMD's Zen 3 copies 18 times slower if the destination's offset in its page is 1 to 31 bytes greater
    // than the source's. A pipe's data starts at a page boundary, and a Writer's queue starts just after one.
    // The padding makes `bytes` start far from both offsets.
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
    bool tagged_, timestamps_, framed_, folds_, keeps_files_;
    std::set<int> over_;  // the spawned jobs that have ended; tracked only if output goes to files
    RankFiles files_;
    RecentOutput recent_;
    std::list<OutputFile> adopted_;
    std::unique_ptr<ReadBuffer> buffer_;
    std::list<Sink> sinks_;
    std::vector<std::array<Sink*, 2>> consoles_;  // both are the same sink if they are the same file
    std::list<std::pair<std::size_t, Callback>> awaited_consoles_;
    std::list<Stream> streams_;
    std::map<ProcId, std::array<Stream*, 2>> latest_;
    bool keeps_open_pipes_ = false;
    std::vector<std::pair<os::UniqueFd, int>> open_pipes_;  // each with the descriptor that it leads to
    std::vector<Stream*> paused_;
    std::size_t unfinished_ = 0;
    int open_streams_ = 0, widened_ = 0;

    std::function<void(bool)> done_;
    Duration patience_{};
    std::uint64_t seen_progress_ = 0;
    Timer reader_check_;
};

}  // namespace rankrun::launcher
