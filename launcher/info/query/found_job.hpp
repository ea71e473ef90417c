// A running job, and the connections through which it can be asked.
#pragma once

#include <memory>

#include "info/query/line.hpp"

namespace rankrun::info {

struct FoundJob {
    launcher::admin::JobInfo info;

    struct Part {
        std::shared_ptr<Line> line;      ///< all jobs on a relay's host share its connection
        std::vector<std::string> hosts;  ///< each sends one answer
    };
    /// One launcher answers for a whole job of rankrun's. For any other job, each host's probe answers.
    std::vector<Part> parts;
    bool has_every_node = false;     ///< every node on which Slurm runs a step of the job was reached
    std::vector<std::string> notes;  ///< on the nodes that were not

    bool has_launchers() const { return info.kind == launcher::admin::JobInfo::Kind::rankrun; }
    void send(const launcher::Query& query) const;
    /// Sends a query and returns the merged answers, or nothing if the job has ended.
    std::optional<launcher::QueryResult> ask(const launcher::Query& query);
    /// Waits for `time`, or less if the job is seen to end.
    void pause(launcher::Duration time) const;
};

}  // namespace rankrun::info
