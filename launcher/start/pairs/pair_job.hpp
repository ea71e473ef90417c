// One pair's job: a rankrun of its own, whose output is read for the result.
#pragma once

#include "inspect/history.hpp"
#include "io/event_loop.hpp"
#include "job/spec.hpp"
#include "os/environment.hpp"
#include "start/pairs/metric.hpp"

namespace rankrun::launcher {

/// That rankrun's only argument. It finds its job in the environment.
constexpr const char* kPairFlag = "--one-pair";

struct PairOutcome {
    int code = 0;
    std::optional<double> value;  ///< none if it failed, or printed no number
    std::string detail;           ///< why there is none
    std::vector<std::string> notices;
};

class PairJob {
public:
    /// `whole` has --each-pair. Without a `metric`, the value is the longest rank's run time.
    PairJob(EventLoop& loop, const JobSpec& whole, const std::array<Host, 2>& hosts,
            os::Environment environment, const Metric* metric);

    pid_t pid() const { return pid_; }
    /// Without the time for which it was suspended.
    Clock::duration age() const { return Clock::now() - began_; }
    bool is_stopping() const { return stopped_after_.has_value(); }
    /// The signal, and SIGKILL if that does not do. It then counts as hung.
    void stop(int signal);
    void suspend();
    void resume();
    /// Its result then says nothing about the nodes.
    bool was_suspended() const { return suspended_at_.has_value(); }
    /// Once it has been reaped.
    PairOutcome outcome(int wait_status);

private:
    struct Stream {
        os::UniqueFd pipe;
        std::optional<Watch> readable;
        bool has_long_line = false;
        std::string line, stderr_tail;
        std::optional<double> value;
    };
    bool read_some(Stream& stream);
    void take_line(Stream& stream);

    const Metric* metric_;
    Duration grace_;
    Time began_ = Clock::now();
    std::optional<Time> suspended_at_;  // the last time
    pid_t pid_ = 0;
    std::array<Stream, 2> streams_;  // stdout; and stderr, with the report
    History history_;
    std::vector<std::string> messages_;
    std::optional<Duration> stopped_after_;
    Timer killer_;
};

}  // namespace rankrun::launcher
