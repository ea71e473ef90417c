// An agent's part in a job of independent ranks; see FailureRules::independent. Such a job must behave as
// srun's tasks would without rankrun:
//
// - A task exits as soon as its rank has, with that rank's code. After a failure, it first waits for the hub
// to
//   name the rank and release the task.
// - The ranks do not depend on the hub until they use one of rankrun's servers. If the hub leaves or is lost
//   before that, this agent goes on by itself. A rank that then needs the others ends this node's ranks.
#pragma once

#include "agent/hub_link.hpp"
#include "agent/queries.hpp"

namespace rankrun::launcher {

class IndependentTasks {
public:
    /// `end_here` must stop this node's ranks with the request's signal, and exit with its code.
    IndependentTasks(AgentParts& parts, HubLink& link, Queries& queries,
                     std::function<void(const StopRequest&)> end_here);

    /// Sends an event to the hub, or handles it here if there is no hub any more.
    void send(Event event);
    void release(int rank);

    /// Whether the ranks here can do without the hub.
    bool needs_no_hub() const { return !has_used_hub_; }
    bool is_alone() const { return alone_; }
    void go_on_alone();

private:
    void handle_alone(Event& event);
    void end(const StopRequest& request);

    AgentParts& parts_;
    HubLink& link_;
    Queries& queries_;
    std::function<void(const StopRequest&)> end_here_;
    bool has_used_hub_ = false, alone_ = false, ending_ = false;
};

}  // namespace rankrun::launcher
