// --notify: runs the user's command for each failure, restart, dropped node and the job's end, with the
// report's line on its stdin.
//
// A helper process runs the commands, so that no command can block the launcher, and nothing that one starts
// is taken for a leftover of the ranks. The helper starts at the first event. Commands start in the order of
// their events. Each waits briefly for the one before it, and is killed after 10 s.
#pragma once

#include "io/event_loop.hpp"
#include "job/record.hpp"
#include "os/environment.hpp"
#include "ranks/helper_process.hpp"

namespace rankrun::launcher {

constexpr const char* kNotifierFlag = "--notifier";
/// The helper's main function.
int run_notifier();

class Notifier {
public:
    struct Settings {
        std::vector<std::string> command;
        os::Environment inherited;
        std::string job_id;
        /// The helper becomes a child of the front. An agent needs this, since it kills its own descendants.
        bool is_for_agent = false;
    };
    using Complain = std::function<void(const std::string&)>;

    /// `complain` gets a message for each command that cannot run, fails or is killed.
    Notifier(EventLoop& loop, Settings settings, Complain complain);

    /// Runs the command, if the record's event is one that it is for. `line` is the record's report line.
    void notify(const Record& record, const std::string& line);
    /// Blocks until all commands have ended. A stop signal cuts the wait short, and kills them.
    void finish();

private:
    void start_helper();
    /// Returns false once the helper has ended.
    bool read_complaint();

    EventLoop& loop_;
    Settings settings_;
    Complain complain_;
    HelperProcess helper_;
    std::optional<Watch> readable_;
    std::string last_failure_;
};

}  // namespace rankrun::launcher
