// Reads the output of an srun whose launchers frame their output, and passes it on in whole lines.
// ranks/output/framing.hpp explains the framing and the reason for it.
#pragma once

#include <list>

#include "ranks/output/framing.hpp"
#include "ranks/output/launcher_lines.hpp"

namespace rankrun::launcher {

class StepOutput {
public:
    StepOutput(EventLoop& loop, Forwarder& forwarder) : loop_(loop), forwarder_(forwarder) {}

    /// Returns the pipe ends that srun should use as its stdout and stderr. Call this only once.
    std::array<os::UniqueFd, 2> open();
    /// Reads the remaining output. Call this once srun has ended.
    void drain();
    /// After this call, if the reader accepts no output for `patience`, the rest is dropped so that srun can
    /// finish.
    void limit_patience(Duration patience);
    bool has_dropped_output() const { return drops_; }

private:
    struct Source {
        int stream = 0;
        os::UniqueFd pipe;
        std::optional<Watch> readable;
        std::string unfinished;
        std::map<int, FrameReader> readers;  // by launcher
    };
    bool read_some(Source& source);
    void take_lines(Source& source, std::string_view lines);
    int launcher_labelled(std::string_view label);
    void set_reading(bool reads);
    void check_reader();

    EventLoop& loop_;
    Forwarder& forwarder_;
    LauncherLines lines_{loop_, forwarder_, [this](int) { return look_again_.active(); }};
    Timer look_again_{loop_, [this] { set_reading(drops_ || !lines_.is_full()); }};
    Timer reader_check_{loop_, [this] { check_reader(); }};
    Duration patience_{};
    std::uint64_t seen_progress_ = 0;
    bool drops_ = false;
    std::list<Source> sources_;
    std::map<std::string, int, std::less<>> launchers_;  // by label
    std::vector<char> buffer_ = std::vector<char>(std::size_t{256} * 1024);
};

}  // namespace rankrun::launcher
