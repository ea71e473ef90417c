// Failure detectors. Each detector is one file in this folder, and one line in make_detectors() below. It
// watches for one kind of failure, and reports it by failing a rank or by sending an event to the hub. A
// detector overrides only the hooks that it needs. All hooks run on the agent's loop.
#pragma once

#include "agent/parts.hpp"

namespace rankrun::launcher {

class Detector {
public:
    virtual ~Detector() = default;

    /// An attempt's ranks are about to start.
    virtual void on_attempt() {}
    /// The ranks are being stopped.
    virtual void on_stop() {}
    virtual void on_rank(ProcId /*id*/, RankSign /*sign*/) {}
    /// A rank's failure is about to be sent to the hub. To delay that while looking for the cause, set
    /// AgentParts::held.
    virtual void on_failure() {}
    /// The ranks are gone, and the next attempt waits until `ready` is called. on_stop() cancels the wait.
    virtual void before_restart(const Callback& ready) { ready(); }
    /// Called for every order from the hub.
    virtual void on_order(const Order& /*order*/) {}
    /// May add to this launcher's result for a query, just before the result is sent.
    virtual void add_to(QueryResult& /*result*/) {}
};

// Each function may return null if the job does not need its detector.
std::unique_ptr<Detector> detect_bad_gpus(AgentParts& parts, GpuHealth health, bool samples_memory);
std::unique_ptr<Detector> detect_wrong_visibility(AgentParts& parts);
std::unique_ptr<Detector> detect_hangs(AgentParts& parts, const Timeouts& timeouts);
std::unique_ptr<Detector> detect_stalls(AgentParts& parts, const Timeouts& timeouts);
std::unique_ptr<Detector> detect_bad_node(AgentParts& parts, const NodeRules& rules,
                                          const Timeouts& timeouts);

inline std::vector<std::unique_ptr<Detector>> make_detectors(AgentParts& parts, const JobSpec& spec) {
    std::vector<std::unique_ptr<Detector>> all;
    all.push_back(detect_bad_gpus(parts, spec.placement.gpu_health, spec.report.is_wanted()));
    all.push_back(detect_wrong_visibility(parts));
    all.push_back(detect_hangs(parts, spec.timeouts));
    all.push_back(detect_stalls(parts, spec.timeouts));
    all.push_back(detect_bad_node(parts, spec.node_rules, spec.timeouts));
    std::erase(all, nullptr);
    return all;
}

}  // namespace rankrun::launcher
