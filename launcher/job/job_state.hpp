// What a hub must know to carry on a job that another began. Under --failover it is replicated to every
// launcher.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "job/options.hpp"
#include "job/role.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

/// A launcher's share of the whole job, which outlasts that launcher.
struct NodeSlot {
    int launcher = kNoLauncher;
    int ranks = 0;
    int gpus = 0;               ///< how many GPU slots they need
    bool follows_gpus = false;  ///< its launcher runs a rank for each that is healthy
    std::vector<int> numbers;   ///< NodeAssignment's
    bool shares_gpus = false;   ///< the job asked for more ranks here than there are GPUs
    int omitted = 0;            ///< how many of its ranks do not run, for lack of healthy GPUs
    void fields(auto& io) { io(launcher, ranks, gpus, follows_gpus, numbers, shares_gpus, omitted); }
};

/// What is remembered of a launcher.
struct NodeState {
    std::string host;
    bool dropped = false;            ///< it gets no ranks
    int blamed = 0;                  ///< the attempts that failed there first
    std::optional<int> leaves_with;  ///< it has asked to leave the job, with this exit code
    void fields(auto& io) { io(host, dropped, blamed, leaves_with); }
};

struct PastFailure {
    std::string headline;
    Duration at{0};  ///< in the job's time
    void fields(auto& io) { io(headline, at); }
};

/// The policy's memory.
struct RestartHistory {
    Duration elapsed{0};
    std::vector<PastFailure> failures;
    void fields(auto& io) { io(elapsed, failures); }
};

/// Node 0's options that hold for the whole job, whoever leads it.
struct JobRules {
    std::optional<int> total;
    Timeouts timeouts;
    FailureRules failure;
    NodeRules node_rules;
    ReportOptions report;

    static JobRules of(const HubOptions& job) {
        return {job.layout.total, job.timeouts, job.failure, job.node_rules, job.report};
    }
    HubOptions applied_to(HubOptions job) const {
        job.layout.total = total;
        return {job.apps, job.layout, failure, node_rules, timeouts, report, job.verbosity};
    }

    void fields(auto& io) { io(total, timeouts, failure, node_rules, report); }
};

struct JobState {
    std::string job_id;
    JobRules rules;
    int attempt = 0;
    std::vector<NodeState> launchers;
    std::vector<NodeSlot> node_slots;
    int slots = 0;  ///< Layout's
    RestartHistory history;

    int ranks() const {
        int count = 0;
        for (const NodeSlot& slot : node_slots) count += slot.ranks;
        return count;
    }
    void fields(auto& io) { io(job_id, rules, attempt, launchers, node_slots, slots, history); }
};

}  // namespace rankrun::launcher
