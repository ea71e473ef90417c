// The --report file, with a line written as each event happens, and the --summary. Nothing here blocks.
#pragma once

#include "inspect/history.hpp"
#include "job/record.hpp"
#include "ranks/output/forwarder.hpp"

namespace rankrun::launcher {

class Report {
public:
    Report(EventLoop& loop, Forwarder& output, bool summary) : loop_(loop), output_(output) {
        if (summary) history_.emplace();
    }

    /// Until this is called, records go nowhere. `then` follows, unless the file is refused: that throws from
    /// the loop, as a failed write does.
    void open(const std::string& path, const std::string& job_id, bool continues, Callback then);
    bool is_open() const { return opening_ || writer_ != nullptr; }
    bool opening() const { return opening_; }
    void write(const Record& record);
    void show_summary();

private:
    void emit(const std::string& lines);

    EventLoop& loop_;
    Forwarder& output_;
    std::string failure_, early_;  // the lines from while it is opening
    bool opening_ = false, first_ = true;
    std::optional<History> history_;
    Writer* writer_ = nullptr;
    Sink* sink_ = nullptr;  // if the file is stdout or stderr
};

}  // namespace rankrun::launcher
