// All of a launcher's output: its ranks' streams and its own messages, on their way to stdout and stderr.
#pragma once

#include <array>
#include <list>
#include <map>
#include <set>

#include "options/options.hpp"
#include "output/stream.hpp"

namespace rankrun::launcher {

class Forwarder {
public:
    Forwarder(EventLoop& loop, const Options& options);

    /// Removes the files that an earlier job with more ranks left under --output-dir.
    void remove_stale_copies(int ranks) const;
    /// The stdout and stderr for a rank's next process.
    std::array<os::UniqueFd, 2> open(int rank, bool alone);
    int descriptors_per_rank() const { return folder_.empty() ? 2 : 4; }

    /// For text that a rank sends by another way than its pipes. False if it cannot be taken.
    bool print(int rank, int stream, std::string text);
    /// Forwards all that a rank which has died wrote, and returns the end of its stderr.
    std::string last_words(int rank);
    /// The ranks are gone: forward what is left in their pipes, and wait for no more.
    void expect_no_more();
    void say(std::string_view text);
    void copy_window_size() const;

    /// Calls `done` once everything is written, or the reader has taken nothing for `patience`.
    /// A later call replaces the patience.
    void finish(std::optional<Duration> patience, std::function<void(bool complete)> done);

private:
    // AMD's Zen 3 copies 18 times slower to a place that lies 1 to 31 bytes further into its page than the
    // source. A pipe's bytes begin with a page, and a writer's queue just after, so these begin far from
    // both.
    struct alignas(4096) ReadBuffer {
        std::array<char, 2048> unused;
        std::array<char, std::size_t{128} * 1024> bytes;
    };

    Sink& sink_for(int stream) { return stream == STDOUT_FILENO ? sinks_.front() : sinks_.back(); }
    os::UniqueFd open_copy(const std::string& path);
    void widen(int from, int to);
    void make_progress();
    bool all_written();
    void check_reader();

    EventLoop& loop_;
    std::string folder_;
    std::set<std::string> copies_;
    std::unique_ptr<ReadBuffer> buffer_;
    std::list<Sink> sinks_;  // one, if stdout and stderr are the same file
    std::list<Stream> streams_;
    std::map<int, std::array<Stream*, 2>> latest_;
    std::vector<Stream*> paused_;
    int open_streams_ = 0, widened_ = 0;

    std::function<void(bool)> done_;
    Duration patience_{};
    std::uint64_t seen_progress_ = 0;
    Timer reader_check_;
};

}  // namespace rankrun::launcher
