// How a launcher exits once its ranks are gone:
//
//     1. Remove the job's folders.
//     2. Write the remaining output.
//     3. On the leader only: wait for the other launchers to leave, finish the report, and pass the job's
//        status to whatever started the launchers.
//     4. Exit.
//
// A stop signal, or a reader that accepts no output, cuts the waits short.
#pragma once

#include "agent/hub_link.hpp"
#include "agent/parts.hpp"

namespace rankrun::launcher {

class Ending {
public:
    Ending(AgentParts& parts, HubLink& link) : parts_(parts), link_(link) {}

    /// Call this for each stop signal. If the ending has already begun, it exits at once.
    void on_stop_signal(int signal);
    bool told_to_stop() const { return stop_signal_ != 0; }
    /// Whether the user has sent SIGINT at least twice.
    bool hurried() const { return interrupts_ > 1; }

    void begin(const Finish& finish);
    /// Begins the ending without a Finish order, when this launcher has given up on reaching the hub.
    void begin_alone(const std::string& verdict, const GaveUp& gave_up);
    bool begun() const { return code_.has_value(); }
    /// Prints an error that came too late to be sent to the hub, and makes sure that the exit code is not 0.
    void report_late_error(const StopRequest& error);
    /// Kills the ranks, cleans up and exits. This is for when the front was killed or gave up, so that nobody
    /// waits for an exit code any more.
    [[noreturn]] void abandon();

private:
    void begin_with(int code);
    void remove_folders();
    void flush(Callback then);
    void record_end();
    bool pass_on(const JobStatus& status) const;
    void pass_on_jobs_status();
    int code_of_task(std::optional<int> own) const;
    [[noreturn]] void leave();

    AgentParts& parts_;
    HubLink& link_;
    std::optional<int> code_, jobs_code_;  // this launcher's exit code, and the job's as the hub sent it
    int interrupts_ = 0, stop_signal_ = 0;
    bool recorded_ = false, passed_on_ = false;
};

}  // namespace rankrun::launcher
