// Finds and inspects the user's jobs on this host from outside, whoever started them.
#pragma once

#include <future>

#include "inspect/admin_messages.hpp"
#include "inspect/rank_processes.hpp"

namespace rankrun::info {

class Probe {
public:
    /// Looks at the processes below `root`, or at all of the user's if that is 0.
    explicit Probe(pid_t root) : root_(root) {}

    std::vector<launcher::admin::JobInfo> list_jobs() const;
    /// The result has no ranks if the job has none on this host any longer.
    launcher::QueryResult answer(const launcher::admin::Request& request);

private:
    struct Job {
        launcher::admin::JobInfo info;
        std::map<int, launcher::RankProcesses> ranks;
    };
    std::map<std::string, Job> find() const;
    launcher::ProcessTree own_processes() const;
    launcher::GpuReports ask_gpus(std::vector<std::string>& notes);

    pid_t root_;
    std::shared_ptr<std::optional<placement::Host>> host_ =
        std::make_shared<std::optional<placement::Host>>();
    std::future<launcher::GpuReports> gpus_;  // valid while the driver has not answered
};

}  // namespace rankrun::info
