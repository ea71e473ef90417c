// For --fold-output: holds tagged lines back, and then writes each line that several ranks have in common
// once, with a tag such as "[0-7] ". Each rank's lines keep their order. Its output is valid input, so the
// rankrun that started the launchers can fold their lines again. This class does no I/O and has no timers.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "job/proc_id.hpp"

namespace rankrun::launcher {

class LineFolder {
public:
    explicit LineFolder(std::function<void(std::string_view)> emit) : emit_(std::move(emit)) {}

    /// Text without a tag or without a newline is not held. It causes a flush, and then passes unchanged.
    void take(std::string_view bytes);
    void flush();
    bool holds_lines() const { return !lines_.empty(); }

private:
    /// A line that some ranks have written. A rank that repeats it gets another Line for each time.
    struct Line {
        std::string stamp;
        const std::pair<int, std::string>* job_and_text = nullptr;
        std::size_t writers = 0;  // for which it has not been emitted yet
        std::vector<int> due;     // those of them whose earlier lines have been emitted
    };
    struct Copies {
        std::vector<std::size_t> lines;
        std::map<int, std::size_t> written;  // by rank
    };

    bool hold(std::string_view line);

    std::function<void(std::string_view)> emit_;
    std::vector<Line> lines_;  // in the order of their first arrival
    std::map<std::pair<int, std::string>, Copies> copies_;
    std::map<ProcId, std::deque<std::size_t>> queues_;
    std::size_t size_ = 0;
    bool is_mid_line_ = false;
};

}  // namespace rankrun::launcher
