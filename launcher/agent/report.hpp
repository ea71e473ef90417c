// The --report file, with a line written as each event happens, and the --summary. Nothing here blocks.
#pragma once

#include "inspect/history.hpp"
#include "job/options.hpp"
#include "job/record.hpp"
#include "job/role.hpp"
#include "os/unique_fd.hpp"
#include "ranks/output/forwarder.hpp"

namespace rankrun::launcher {

// The form of a report's lines, and the file that they may go to.

/// With the time, and a newline.
std::string report_line(const Record& record, bool first);

/// What the first line says of where and how a job was started.
Record::Values job_details(const std::vector<std::string>& options, const Scheduler& scheduler,
                           const std::string& driver);

struct ReportFile {
    int standard = -1;  ///< if the path leads to where stdout or stderr goes
    os::UniqueFd file;  ///< otherwise

    /// May block. It replaces only the report of a job that is over, or adds to that if it `continues`.
    /// For any other file it throws.
    static ReportFile open(const std::string& path, const std::string& job_id, bool continues);
    static std::string failure(const std::string& path) { return "cannot write the report to " + path; }
};

/// The --report, with its placeholders filled under --expand.
std::string report_path(const ReportOptions& options, const std::string& job_id, int ranks);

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
