// A launcher's part in answering queries about its job. It serves the admin socket that rankrun-info connects
// to, and produces the results for its own ranks, also for the queries of --stall-timeout. Slow work runs in
// the background, and an error in that work never affects the job.
#pragma once

#include "agent/detectors/detectors.hpp"
#include "inspect/admin_socket.hpp"
#include "inspect/followers.hpp"
#include "inspect/rank_processes.hpp"

namespace rankrun::launcher {

class Queries {
public:
    Queries(AgentParts& parts, const std::vector<std::unique_ptr<Detector>>& detectors);

    /// Call this for each attempt, before its ranks start.
    void begin(const Launch& launch);

    void ranks_are_gone() { followers_.flush(); }

    void execute(const QueryOrder& order);
    void execute(const QueryReply& reply) {
        if (admin_) admin_->answer(reply);
    }

private:
    void open_admin_socket(const Launch& launch);
    std::vector<RankProcesses> known_ranks() const;
    void excuse_timed_out(std::vector<RankLook>& looks) const;
    void answer_later(const QueryOrder& order);
    void answer(const QueryOrder& order, QueryResult result);

    AgentParts& parts_;
    const std::vector<std::unique_ptr<Detector>>& detectors_;
    std::optional<AdminSocket> admin_;
    bool has_marker_ = false;
    std::string job_id_;
    int size_ = 0;
    Followers followers_;

    /// The queries that wait for background work. One run of the work answers all waiting queries of its
    /// kind.
    using WorkKey = std::tuple<Query::Kind, bool, Duration>;  // with Query::all_threads and Query::length
    std::map<WorkKey, std::vector<QueryOrder>> waiting_;
};

}  // namespace rankrun::launcher
