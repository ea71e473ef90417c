// One rank's stdout or stderr, read from a pipe or a pseudo-terminal and cut into lines.
#pragma once

#include <span>
#include <string>

#include "job/options.hpp"
#include "ranks/output/recent.hpp"
#include "ranks/output/sink.hpp"

namespace rankrun::launcher {

/// The longest line that is kept whole. A longer one is passed on in pieces.
constexpr std::size_t kLongestLine = std::size_t{2} << 20;
/// While all streams' unfinished lines together are longer than this, only short ones are kept whole.
constexpr std::size_t kMaxUnfinished = std::size_t{32} << 20;
constexpr std::size_t kShortLine = std::size_t{16} << 10;

class Stream {
public:
    struct Setup {
        LineMerger::Source source;
        bool shown = true;
        bool alone = false;  ///< the job has one rank, so nothing need wait for the end of a line
        Buffering buffering = Buffering::as_sink;
        int terminal = -1;  ///< the master of one to use
        RecentOutput* recent = nullptr;
        Writer* copy = nullptr;             ///< a file that gets every byte too
        std::span<char> buffer;             ///< room to read into, which all streams share
        std::size_t* unfinished = nullptr;  ///< the bytes that they hold
        std::function<void(Stream&)>
            on_pause;  ///< the sink or the file is full; call resume() once it is not
        std::function<void(int pipe)> on_flood;  ///< the rank has filled its pipe, for the first time
        Callback on_end;
    };

    Stream(EventLoop& loop, Sink& sink, Setup setup);

    /// The end that the rank writes to: a pseudo-terminal if the sink is a terminal, so that stdio flushes
    /// lines.
    os::UniqueFd take_rank_end() { return std::move(rank_end_); }

    void resume();
    /// Forwards what the rank has written so far; if `force`, even into a full sink.
    void catch_up(bool force);
    /// Forwards whole lines as if the rank had just written them. False if there is no room.
    bool insert(std::string_view lines);
    /// From now on an empty pipe counts as ended, whoever may still hold it open.
    void expect_no_more();
    void expect_company() { setup_.alone = false; }
    void copy_window_size() const;

    ProcId rank() const { return setup_.source.id(); }
    bool ended() const { return !source_; }
    /// The last few kilobytes, for stderr only.
    const std::string& tail() const { return tail_; }

private:
    os::UniqueFd open_source();
    bool read_once(bool force);
    void keep(std::string_view bytes);
    void forward(std::string_view bytes);
    void consider_fragment();
    void show_fragment();
    void drop_fragment();
    void end();

    Sink& sink_;
    Setup setup_;
    os::UniqueFd rank_end_, source_;
    Watch readable_;
    Timer fragment_timer_;
    std::string fragment_, tail_;
    std::size_t burst_ = 0;  // bytes since a read last ended a line
    Clock::time_point fragment_began_;
    bool grew_ = false, widened_ = false, last_call_ = false;
};

}  // namespace rankrun::launcher
