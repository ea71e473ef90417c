// The --report file, which gets one JSON line for each event as it happens, the --summary, and the lines
// for --notify. The Report class blocks only at the job's end. The functions above it format the lines and
// open the file, and --each-pair and --each-node use them too.
#pragma once

#include "agent/notifier.hpp"
#include "inspect/history.hpp"
#include "job/options.hpp"
#include "job/record.hpp"
#include "job/role.hpp"
#include "os/unique_fd.hpp"
#include "ranks/output/forwarder.hpp"

namespace rankrun::launcher {

// Formats a record as a JSON line, with the current time and a newline. The `first` line also gets the
// version of the format.
std::string report_line(const Record& record, bool first);

/// Returns the values in the report's first line that say where and how the job was started.
Record::Values job_details(const StartOptions& start, const Scheduler& scheduler, const std::string& driver);

struct ReportFile {
    int standard = -1;  ///< the descriptor of stdout or stderr, if the path is the same file
    os::UniqueFd file;  ///< the opened file, in any other case

    /// Opens the file, which may block. An existing file must be the report of a job that has ended, or else
    /// this throws. That report is replaced, or appended to if `continues` is set.
    static ReportFile open(const std::string& path, const std::string& job_id, bool continues);
    static std::string failure(const std::string& path) { return "cannot write the report to " + path; }
};

/// Returns the --report path, with its placeholders filled in under --expand.
std::string report_path(const ReportOptions& options, const std::string& job_id, int ranks);

class Report {
public:
    Report(EventLoop& loop, Forwarder& output, bool summary) : loop_(loop), output_(output) {
        if (summary) history_.emplace();
    }

    /// Opens the file in the background, and then calls `then`. Records from before this call do not reach
    /// the file. If the file is refused, the error is thrown from the loop, as it is for a failed write.
    void open(const std::string& path, const std::string& job_id, bool continues,
              std::function<void(bool opened)> then);
    /// Runs the command for the later records. It has no effect without a command, or a second time.
    void start_notifying(Notifier::Settings settings);
    bool is_open() const { return opening_ || writer_ != nullptr; }
    bool opening() const { return opening_; }
    void write(const Record& record);
    /// Slurm may kill this process before the ranks have ended, and so before the job's end is told. If they
    /// take long, this tells of the signal.
    void expect_kill(const std::string& signal);
    /// Shows the summary, and waits for the --notify commands.
    void finish();

private:
    void emit(const std::string& lines);

    EventLoop& loop_;
    Forwarder& output_;
    std::string failure_, early_;  // early_ buffers the lines that are written while the file is opening
    bool opening_ = false, first_ = true;
    std::optional<History> history_;
    std::optional<Notifier> notifier_;
    std::optional<Timer> slow_stop_;
    Writer* writer_ = nullptr;
    Sink* sink_ = nullptr;  // set if the file is stdout or stderr
};

}  // namespace rankrun::launcher
