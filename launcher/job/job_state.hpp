// The state that a new leader's hub needs to continue a running job. Under --failover it is replicated to
// every launcher.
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

/// One launcher's share of the whole job. The slot remains if its launcher is lost, so another can take it.
struct NodeSlot {
    int launcher = kNoLauncher;
    int ranks = 0;
    int gpus = 0;               ///< how many GPU slots the ranks need
    bool follows_gpus = false;  ///< the slot's launcher runs one rank for each healthy GPU
    std::vector<int> numbers;   ///< see NodeAssignment::numbers
    bool shares_gpus = false;   ///< the job asked for more ranks here than there are GPUs
    int omitted = 0;            ///< how many of the slot's ranks do not run, for lack of healthy GPUs
    std::string clique;         ///< that of the slot's first launcher
    void fields(auto& io) { io(launcher, ranks, gpus, follows_gpus, numbers, shares_gpus, omitted, clique); }
};

/// What the hub remembers about a launcher.
struct NodeState {
    std::string host;
    bool dropped = false;            ///< the launcher gets no ranks
    int blamed = 0;                  ///< how many attempts failed first on this node
    std::optional<int> leaves_with;  ///< set if the launcher has asked to leave the job, to its exit code
    void fields(auto& io) { io(host, dropped, blamed, leaves_with); }
};

struct PastFailure {
    std::string headline;
    Duration at{0};  ///< measured from the job's start
    void fields(auto& io) { io(headline, at); }
};

/// What the failure policy remembers from earlier attempts.
struct RestartHistory {
    Duration elapsed{0};
    std::vector<PastFailure> failures;
    void fields(auto& io) { io(elapsed, failures); }
};

/// The options that node 0 sets for the whole job. They stay in force if another launcher becomes the leader.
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
    int slots = 0;  ///< see Layout::slots
    RestartHistory history;

    int ranks() const {
        int count = 0;
        for (const NodeSlot& slot : node_slots) count += slot.ranks;
        return count;
    }
    void fields(auto& io) { io(job_id, rules, attempt, launchers, node_slots, slots, history); }
};

}  // namespace rankrun::launcher
