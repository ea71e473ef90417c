// A launcher's part in looking at its job: the door, its own ranks' share of each answer, and
// --stall-timeout. What is slow runs in the background, and nothing that goes wrong there costs the job
// anything.
#pragma once

#include "agent/detectors/detectors.hpp"
#include "inspect/admin_socket.hpp"
#include "inspect/followers.hpp"

namespace rankrun::launcher {

class Queries {
public:
    Queries(AgentParts& parts, const std::vector<std::unique_ptr<Detector>>& detectors);

    /// For each attempt, before its ranks start.
    void begin(const Launch& launch);

    void ranks_are_gone() { followers_.flush(); }

    void execute(const QueryOrder& order);
    void execute(const QueryReply& reply) {
        if (admin_) admin_->answer(reply);
    }

private:
    void open_admin_socket(const Launch& launch);
    std::function<QueryResult()> work_for_ranks() const;
    std::function<QueryResult()> work_for_stacks() const;
    void answer_later(const QueryOrder& order);
    void answer(const QueryOrder& order, QueryResult result);

    AgentParts& parts_;
    const std::vector<std::unique_ptr<Detector>>& detectors_;
    std::optional<AdminSocket> admin_;
    bool has_marker_ = false;
    Followers followers_;

    std::map<Query::Kind, std::vector<QueryOrder>> waiting_;  // for work that has begun, and serves them all
};

}  // namespace rankrun::launcher
