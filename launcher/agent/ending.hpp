// How a launcher leaves once its ranks are gone:
//
//     remove the folders -> write the output -> exit
//     on node 0, before the exit: wait for the others to leave -> end the report -> pass the status on
//
// A signal, or a reader that takes nothing, cuts the waits short.
#pragma once

#include "agent/hub_link.hpp"
#include "agent/parts.hpp"

namespace rankrun::launcher {

class Ending {
public:
    Ending(AgentParts& parts, HubLink& link) : parts_(parts), link_(link) {}

    /// Call for each signal to stop. Once the ending has begun, this exits.
    void on_stop_signal(int signal);
    bool told_to_stop() const { return stop_signal_ != 0; }
    /// The user has interrupted twice.
    bool hurried() const { return interrupts_ > 1; }

    void begin(const Finish& finish);
    /// Without a word from the hub.
    void begin_alone(const std::string& verdict, const GaveUp& gave_up);
    bool begun() const { return code_.has_value(); }
    /// For an error that came too late for the hub to hear of it.
    void report_late_error(const StopRequest& error);
    /// The front was killed, or gave up. Nobody waits for an exit code any more.
    [[noreturn]] void abandon();

private:
    void begin_with(int code);
    void remove_folders();
    void flush(Callback then);
    void record_end();
    bool pass_on(const JobStatus& status) const;
    void pass_on_jobs_status();
    [[noreturn]] void leave();

    AgentParts& parts_;
    HubLink& link_;
    std::optional<int> code_, jobs_code_;  // the latter as the hub gave it
    int interrupts_ = 0, stop_signal_ = 0;
    bool recorded_ = false, passed_on_ = false;
};

}  // namespace rankrun::launcher
