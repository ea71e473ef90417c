#include "info/query/slurm_route.hpp"

#include <fmt/core.h>
#include <map>

#include "inspect/admin_messages.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"
#include "ranks/program.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/job.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::info {
namespace {

constexpr std::size_t kMaxRelays = 32;

constexpr const char* kStepName = "rankrun-info";

std::vector<std::vector<std::string>> squeue(std::vector<std::string> argv,
                                             const os::Environment& environment) {
    argv.insert(argv.begin(), {"squeue", "--me", "--noheader", "--all"});
    std::vector<std::vector<std::string>> rows;
    for (const std::string& line : os::split(launcher::ask_slurm(argv, environment).value_or(""), '\n')) {
        if (auto row = os::split(line, '|'); row.size() >= 3) rows.push_back(std::move(row));
    }
    return rows;
}

// Returns whether `id` looks like one of Slurm's. rankrun's own ids are longer than any of those.
bool is_slurms(const std::string& id) {
    return !id.empty() && id.find_first_not_of("0123456789_+") == std::string::npos &&
           id.substr(0, id.find_first_of("_+")).size() <= 10;
}

Route route_to(const std::string& job, std::vector<std::string> nodes, int gpus) {
    const std::string list = os::join(nodes, ",");
    std::vector<std::string> command{"srun",
                                     "--jobid=" + job,
                                     "--overlap",
                                     fmt::format("--nodes={}", nodes.size()),
                                     fmt::format("--ntasks={}", nodes.size()),
                                     "--ntasks-per-node=1",
                                     "--cpus-per-task=1",
                                     "--nodelist=" + list,
                                     "--mem=0",
                                     gpus > 0 ? fmt::format("--gres=gpu:{}", gpus) : "--gres=none",
                                     "--cpu-bind=none",
                                     "--mpi=none",
                                     "--quiet",
                                     "--chdir=/",
                                     fmt::format("--job-name={}", kStepName)};
    if (gpus > 0) command.emplace_back("--immediate=3");
    command.insert(command.end(), {launcher::own_program(), launcher::admin::kRelayFlag});
    return {std::move(command), fmt::format("Slurm job {} on {}", job, launcher::shortened(list, 80)),
            std::move(nodes)};
}

}  // namespace

SlurmRoutes::SlurmRoutes(const std::string& wanted, const os::Environment& inherited)
    : environment(inherited), plain_id(wanted), own_job(inherited.text("SLURM_JOB_ID")) {
    environment.erase_matching({"SLURM_*", "SRUN_*", "PMIX_*", "PMI_*"});
    for (const char* const name : {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"}) {
        if (const auto value = inherited.get(name)) environment.set(name, *value);
    }

    const std::string job = wanted.substr(0, wanted.find('.')), step = wanted.substr(job.size());
    std::map<std::string, std::string> numbers;  // maps the ids that squeue shows to plain job numbers
    for (const auto& row : squeue({"--array", "--format=%A|%i|%T"}, environment)) {
        const bool named = job == row[0] || job == row[1];
        if (named) plain_id = row[0] + step;
        if (named && row[2] != "RUNNING") notes.push_back(fmt::format("Slurm job {} is {}", job, row[2]));
        if (row[2] == "RUNNING" && (named || !is_slurms(job))) numbers[row[0]] = numbers[row[1]] = row[0];
    }
    if (numbers.empty()) return;

    std::size_t asked = 0;
    for (const auto& row : squeue({"--steps", "--format=%i|%N|%j"}, environment)) {
        const auto number = numbers.find(row[0].substr(0, row[0].find('.')));
        if (number == numbers.end() || row[0].ends_with(".extern") || row[2] == kStepName) continue;
        const std::vector<std::string> nodes = launcher::expand_hosts(row[1]);
        if (nodes.empty()) continue;
        if (asked == kMaxRelays) {
            notes.push_back(
                fmt::format("asked only {} of Slurm's steps; name a job by Slurm's id", kMaxRelays));
            break;
        }
        Nodes& known = jobs[number->second];
        asked += known.first.insert(nodes[0]).second ? 1 : 0;
        known.others.insert(nodes.begin(), nodes.end());
    }
    for (auto& [number, nodes] : jobs) {
        for (const std::string& node : nodes.first) nodes.others.erase(node);
    }
}

int SlurmRoutes::gpus_per_node(const std::string& job) const {
    os::Environment of_job = environment;
    of_job.set("SLURM_JOB_ID", job);
    std::optional<int> least;
    for (const launcher::JobPart& part :
         launcher::SlurmJob::describe(of_job, launcher::job_record(of_job)).parts) {
        for (const launcher::HeldNode& node : part.id == job ? part.nodes : std::vector<launcher::HeldNode>())
            least = std::min(least.value_or(node.gpus), node.gpus);
    }
    return least.value_or(0);
}

std::vector<Route> routes_to(const std::string& job, const std::set<std::string>& nodes, int gpus) {
    std::vector<std::vector<std::string>> groups(std::min(nodes.size(), kMaxRelays));
    std::size_t index = 0;
    for (const std::string& node : nodes) groups[index++ * groups.size() / nodes.size()].push_back(node);
    std::vector<Route> routes;
    for (std::vector<std::string>& group : groups) routes.push_back(route_to(job, std::move(group), gpus));
    return routes;
}

}  // namespace rankrun::info
