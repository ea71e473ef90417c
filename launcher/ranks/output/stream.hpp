// Reads one rank's stdout or stderr from a pipe or a pseudo-terminal, and cuts it into lines.
#pragma once

#include <span>
#include <string>

#include "job/options.hpp"
#include "ranks/output/line_filter.hpp"
#include "ranks/output/recent.hpp"
#include "ranks/output/sink.hpp"

namespace rankrun::launcher {

/// The longest line that is kept whole. A longer one is passed on in pieces.
constexpr std::size_t kLongestLine = std::size_t{2} << 20;
/// While the unfinished lines of all streams together exceed this size, only lines of up to kShortLine are
/// kept whole.
constexpr std::size_t kMaxUnfinished = std::size_t{32} << 20;
constexpr std::size_t kShortLine = std::size_t{16} << 10;

class Stream {
public:
    struct Setup {
        LineMerger::Source source;
        bool shown = true;
        bool alone = false;  ///< the job has only one rank, so output need not wait for the end of a line
        Buffering buffering = Buffering::as_sink;
        int terminal = -1;  ///< the master of an existing pseudo-terminal to use
        RecentOutput* recent = nullptr;
        Writer* copy = nullptr;  ///< a file that also gets every byte
        std::optional<LineFilter> filter;
        bool timestamps = false;
        std::span<char> buffer;             ///< the read buffer, which all streams share
        std::size_t* unfinished = nullptr;  ///< the total size of all streams' unfinished lines
        /// Called when the sink or the file is full. Call resume() once there is room again.
        std::function<void(Stream&)> on_pause;
        std::function<void(int pipe)> on_flood;  ///< called the first time that the rank fills its pipe
        /// If set, this gets a pipe that some process still holds after expect_no_more().
        std::function<void(os::UniqueFd)> on_still_open;
        Callback on_end;
    };

    Stream(EventLoop& loop, Sink& sink, Setup setup);

    /// Returns the end that the rank writes to. If the sink is a terminal, this is a pseudo-terminal, so that
    /// the rank's stdio flushes each line.
    os::UniqueFd take_rank_end() { return std::move(rank_end_); }

    void resume();
    /// Forwards what the rank has written so far. With `force`, it does so even if the sink is full.
    void catch_up(bool force);
    /// Forwards whole lines as if the rank had just written them. Returns false if there is no room.
    bool insert(std::string_view lines);
    /// From this call on, an empty pipe counts as ended, even if some process still holds it open.
    void expect_no_more();
    void share_sink() { setup_.alone = false; }
    void copy_window_size() const;

    ProcId rank() const { return setup_.source.id(); }
    bool ended() const { return !source_; }
    /// Returns the last few kilobytes of the stream. They are kept only for stderr.
    const std::string& tail() const { return tail_; }

private:
    os::UniqueFd open_source();
    bool read_once(bool force);
    void keep(std::string_view bytes);
    void forward(std::string_view bytes);
    void consider_fragment();
    void show_fragment();
    void drop_fragment();
    void end(bool is_still_open);

    Sink& sink_;
    Setup setup_;
    os::UniqueFd rank_end_, source_;
    Watch readable_;
    Timer fragment_timer_;
    std::string fragment_, tail_;
    std::size_t burst_ = 0;  // the bytes read since a read last ended with a newline
    Clock::time_point fragment_began_;
    bool grew_ = false, widened_ = false, last_call_ = false;
};

}  // namespace rankrun::launcher
