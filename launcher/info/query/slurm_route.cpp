#include "info/query/slurm_route.hpp"

#include <fmt/core.h>
#include <map>

#include "inspect/admin_messages.hpp"
#include "os/text.hpp"
#include "ranks/program.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::info {
namespace {

constexpr std::size_t kMaxRelays = 32;
constexpr std::size_t kMaxOtherNodes = 4;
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
    return !id.empty() && id.find_first_not_of("0123456789_+.") == std::string::npos &&
           id.substr(0, id.find_first_of("_+.")).size() <= 10;
}

SlurmRoutes::Route route_to(const std::string& job, const std::string& node) {
    return {{"srun", "--jobid=" + job, "--overlap", "--nodes=1", "--ntasks=1", "--cpus-per-task=1",
             "--nodelist=" + node, "--mem=0", "--gres=none", "--cpu-bind=none", "--mpi=none", "--quiet",
             "--chdir=/", fmt::format("--job-name={}", kStepName), launcher::own_program(),
             launcher::admin::kRelayFlag},
            fmt::format("Slurm job {} on {}", job, node)};
}

}  // namespace

SlurmRoutes routes_through_slurm(const std::string& wanted, const os::Environment& environment) {
    SlurmRoutes found{.environment = environment, .plain_id = wanted};
    found.environment.erase_matching({"SLURM_*", "SRUN_*", "PMIX_*", "PMI_*"});
    for (const char* const name : {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"}) {
        if (const auto value = environment.get(name)) found.environment.set(name, *value);
    }

    const std::string job = wanted.substr(0, wanted.find('.')), step = wanted.substr(job.size());
    std::map<std::string, std::string> numbers;  // maps the ids that squeue shows to plain job numbers
    for (const auto& row : squeue({"--array", "--format=%A|%i|%T"}, found.environment)) {
        const bool named = job == row[0] || job == row[1];
        if (named) found.plain_id = row[0] + step;
        if (named && row[2] != "RUNNING")
            found.notes.push_back(fmt::format("Slurm job {} is {}", job, row[2]));
        if (row[2] == "RUNNING" && (named || !is_slurms(wanted))) numbers[row[0]] = numbers[row[1]] = row[0];
    }
    if (numbers.empty()) return found;

    // Maps a job and the first node of one of its steps to some of the step's other nodes.
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> places;
    for (const auto& row : squeue({"--steps", "--format=%i|%N|%j"}, found.environment)) {
        const auto number = numbers.find(row[0].substr(0, row[0].find('.')));
        if (number == numbers.end() || row[0].ends_with(".extern") || row[2] == kStepName) continue;
        const std::vector<std::string> nodes = launcher::expand_hosts(row[1]);
        if (nodes.empty()) continue;
        std::vector<std::string>& others = places[{number->second, nodes[0]}];
        const std::size_t count = std::min(kMaxOtherNodes, nodes.size() - 1);
        for (std::size_t i = 0; i < count && others.size() < kMaxOtherNodes; ++i)
            others.push_back(nodes[nodes.size() - 1 - i * (nodes.size() - 1) / count]);
    }
    for (const auto& [place, others] : places) {
        if (found.routes.size() == kMaxRelays) {
            found.notes.push_back(fmt::format("asked only {} of Slurm's {} steps; name a job by Slurm's id",
                                              kMaxRelays, places.size()));
            break;
        }
        SlurmRoutes::Route& route = found.routes.emplace_back(route_to(place.first, place.second));
        for (const std::string& node : others) route.others.push_back(route_to(place.first, node));
    }
    return found;
}

}  // namespace rankrun::info
