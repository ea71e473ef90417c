// The --report file: one JSON object a line, each written as its event happens. Nothing here blocks.
#pragma once

#include "job/record.hpp"
#include "ranks/output/forwarder.hpp"

namespace rankrun::launcher {

class Report {
public:
    Report(EventLoop& loop, Forwarder& output) : loop_(loop), output_(output) {}

    /// Until this is called, records go nowhere. `then` follows, unless the file is refused: that throws from
    /// the loop, as a failed write does.
    void open(const std::string& path, Callback then);
    bool opening() const { return opening_; }
    void write(const Record& record);

private:
    void emit(const std::string& lines);

    EventLoop& loop_;
    Forwarder& output_;
    std::string failure_, early_;  // the lines from while it is opening
    bool opening_ = false, first_ = true;
    Writer* writer_ = nullptr;
    Sink* sink_ = nullptr;  // if the file is stdout or stderr
};

}  // namespace rankrun::launcher
