// Runs the job of one pair of nodes, or of one node, in a separate rankrun, and reads the result from that
// rankrun's output.
#pragma once

#include "inspect/history.hpp"
#include "io/event_loop.hpp"
#include "job/spec.hpp"
#include "os/environment.hpp"
#include "start/compare/metric.hpp"

namespace rankrun::launcher {

struct TrialOutcome {
    int code = 0;
    std::optional<double> value;  ///< empty if the job failed, or printed no number
    std::string detail;           ///< why there is no value
    std::vector<std::string> notices;
    int results = 0;  ///< how many lines had a number for --metric, counting only a few of each rank
};

class TrialJob {
public:
    /// `whole` is the --each-pair or --each-node job. Without a `metric`, the value is the run time of the
    /// slowest rank.
    TrialJob(EventLoop& loop, const JobSpec& whole, const std::vector<Host>& hosts, int try_number,
             os::Environment environment, const Metric* metric);

    pid_t pid() const { return pid_; }
    /// Returns how long the job has run, not counting the time for which it was suspended.
    Clock::duration age() const { return Clock::now() - began_; }
    bool is_stopping() const { return stopped_after_.has_value(); }
    /// Sends the signal, and later SIGKILL if the job has not ended. A stopped job counts as hung.
    void stop(int signal);
    void suspend();
    void resume();
    /// The result of a job that was suspended says nothing about its nodes.
    bool was_suspended() const { return suspended_at_.has_value(); }
    /// Call this once the process has been reaped.
    TrialOutcome outcome(int wait_status);

private:
    struct Stream {
        os::UniqueFd pipe;
        std::optional<Watch> readable;
        bool has_long_line = false;
        std::string line, last_line;
        int rank = 0;                  // that wrote the current line, if the lines are tagged
        std::map<int, double> values;  // each rank's last
        std::map<int, int> lines_of;   // for each rank, how many lines had a number
        int results = 0;
    };
    bool is_of_service(int rank) const { return is_tagged_ && apps_[app_of(apps_, rank)].is_service; }
    double worst_of(const std::vector<double>& numbers) const;
    std::optional<double> worst_in(const Stream& stream) const;
    bool read_some(Stream& stream);
    void take_line(Stream& stream);

    const std::vector<App>& apps_;
    const Metric* metric_;
    bool is_tagged_, lower_is_better_;
    Duration grace_;
    Time began_ = Clock::now();
    std::optional<Time> suspended_at_;  // the start of the latest suspension
    pid_t pid_ = 0;
    std::array<Stream, 2> streams_;  // stdout and stderr; stderr also carries the report
    History history_;
    std::vector<std::string> messages_;
    std::optional<Duration> stopped_after_;
    Timer killer_;
};

}  // namespace rankrun::launcher
