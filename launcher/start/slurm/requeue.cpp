// Slurm changes the excluded nodes only of a pending job, and starts to kill this process as soon as the job
// is requeued. So one scontrol, which ignores SIGTERM, sends both requests in a row.
// If the kill is faster all the same, the job may get a bad node again, and then drops it again.
#include "start/slurm/requeue.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <set>

#include "io/console.hpp"
#include "os/text.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::launcher {
namespace {

std::set<std::string> nodes_in(const std::string& record, const char* key) {
    const std::string list = fact_in(record, key);
    const std::vector<std::string> names = expand_hosts(list == "(null)" ? "" : list);
    return {names.begin(), names.end()};
}

// A job may have asked for a range of nodes. Slurm 22.05 has no ReqTRES, and shows only how many it got.
long long fewest_nodes(const std::string& record, const os::Environment& environment) {
    for (const std::string& resource : os::split(fact_in(record, "ReqTRES"), ',')) {
        if (resource.starts_with("node=")) return os::parse_integer(resource.substr(5)).value_or(1);
    }
    return environment.number("SLURM_JOB_NUM_NODES").value_or(1);
}

// Returns the job's new list of excluded nodes, or "" if it stays as it is. A node is not excluded if the job
// could then never start.
std::string nodes_to_exclude(const std::vector<std::string>& bad_nodes, const std::string& record,
                             const os::Environment& environment) {
    if (bad_nodes.empty()) return "";
    const std::set<std::string> held = nodes_in(record, "NodeList"),
                                required = nodes_in(record, "ReqNodeList");
    const std::string partition = fact_in(record, "Partition");
    const std::set<std::string> all =
        nodes_in(ask_slurm({"scontrol", "show", "partition", partition}, environment).value_or(""), "Nodes");
    std::set<std::string> excluded = nodes_in(record, "ExcNodeList");
    auto left = std::ranges::count_if(all, [&](const std::string& node) { return !excluded.contains(node); });
    std::vector<std::string> added;
    for (const std::string& bad : bad_nodes) {
        const std::string node = all.contains(bad) || held.contains(bad) ? bad : bad.substr(0, bad.find('.'));
        if (excluded.contains(node) || (!all.contains(node) && !held.contains(node))) continue;
        if (required.contains(node)) {
            say(fmt::format("{} is not excluded, since the job's --nodelist names it", node));
        } else if (!all.empty() && left <= fewest_nodes(record, environment)) {
            say(fmt::format(
                "{} is not excluded, since the partition {} would have too few nodes for a job of {}", node,
                partition, fewest_nodes(record, environment)));
        } else {
            excluded.insert(node);
            added.push_back(node);
            --left;
        }
    }
    if (added.empty()) return "";
    say(fmt::format("excluding {} from the requeued job", os::join(added, ",")));
    return os::join(std::vector(excluded.begin(), excluded.end()), ",");
}

}  // namespace

void requeue_job(int code, const std::vector<std::string>& bad_nodes, const os::Environment& environment,
                 bool needs_other_nodes) {
    if (!environment.has("SLURM_JOB_ID")) return;
    const std::string record = job_record(environment), id = environment.text("SLURM_JOB_ID");
    const auto has = [&record](const char* fact) { return record.find(fact) != std::string::npos; };
    // Check the job's state first, because Slurm would requeue even a job that its user has cancelled.
    const char* const obstacle = record.empty()             ? "scontrol does not show it"
                                 : !has("JobState=RUNNING") ? "Slurm is ending it"
                                 : has("BatchFlag=0")       ? "it is no batch job"
                                 : has(" Requeue=0")        ? "it may not be; give sbatch --requeue"
                                                            : nullptr;
    if (obstacle != nullptr) return say(fmt::format("job {} is not requeued, since {}", id, obstacle));
    const std::string excluded = nodes_to_exclude(bad_nodes, record, environment);
    if (excluded.empty() && needs_other_nodes)
        return say(fmt::format("job {} is not requeued, since it has no node to exclude", id));
    say(fmt::format("requeueing job {}, since it ended with code {}", id, code));
    // Name the array task explicitly, because the array's own id would requeue all of its tasks.
    const std::string task =
        environment.has("SLURM_ARRAY_TASK_ID") && has("ArrayJobId=")
            ? environment.text("SLURM_ARRAY_JOB_ID") + '_' + environment.text("SLURM_ARRAY_TASK_ID")
            : id;
    if (excluded.empty()) {
        if (ask_slurm({"scontrol", "requeue", task}, environment)) return;
    } else {
        ask_slurm({"sh", "-c", R"(trap '' TERM; printf '%s\n' "$@" | scontrol)", "sh", "requeue " + task,
                   fmt::format("update JobId={} ExcNodeList={}", task, excluded)},
                  environment);
    }
    if (job_record(environment).find("JobState=RUNNING") != std::string::npos)
        say(fmt::format("Slurm did not requeue it; see what 'scontrol requeue {}' says", task));
}

}  // namespace rankrun::launcher
