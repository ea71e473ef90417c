#include "start/hosts.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <set>

#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "rankrun/error.hpp"
#include "ranks/variables.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::launcher {
namespace {

bool is_numeric(const std::string& name) {
    return name.find(':') != std::string::npos || name.find_first_not_of("0123456789.") == std::string::npos;
}

std::vector<Host> slots_of_allocation(const os::Environment& environment) {
    const std::vector<std::string> names = expand_hosts(environment.text("SLURM_JOB_NODELIST"));
    std::vector<int> tasks = expand_counts(environment.text("SLURM_TASKS_PER_NODE"));
    // In a step, that describes the step.
    if (tasks.size() != names.size()) tasks = expand_counts(environment.text("SLURM_JOB_CPUS_PER_NODE"));
    tasks.resize(names.size(), 1);
    std::vector<Host> hosts;
    for (std::size_t i = 0; i < names.size(); ++i) hosts.push_back({names[i], tasks[i]});
    return hosts;
}

}  // namespace

bool is_this_host(const std::string& name) {
    if (!is_numeric(name)) {
        const std::string own = host_name();
        return name == "localhost" || name == own || name == own.substr(0, own.find('.'));
    }
    const std::vector<Interface> interfaces = interface_addresses();
    return os::is_loopback(name) || std::any_of(interfaces.begin(), interfaces.end(),
                                                [&](const Interface& each) { return each.address == name; });
}

void settle_hosts(JobSpec& spec, const os::Environment& environment) {
    const bool in_slurm = environment.has("SLURM_JOB_ID") && spec.backend != "local" &&
                          spec.topology.empty() &&
                          environment.get(kForkedInVariable) != step_name(environment);
    const bool all_list =
        std::none_of(spec.apps.begin(), spec.apps.end(), [](const App& app) { return app.hosts.empty(); });
    if (spec.dialect == Dialect::mpirun && in_slurm && spec.hosts.empty() && !all_list)
        spec.hosts = slots_of_allocation(environment);
    if (all_list) spec.hosts = distinct_hosts(spec);
    if (distinct_hosts(spec).empty()) return;
    if (spec.hosts.empty()) spec.hosts = {{"localhost"}};  // for the apps that name none

    std::string own = in_slurm ? environment.get("SLURMD_NODENAME").value_or(host_name()) : "";
    const auto settle = [&](std::vector<Host>& hosts) {
        if (hosts.empty()) return;
        std::erase_if(hosts, [&](const Host& host) {
            return std::count(spec.excluded.begin(), spec.excluded.end(), host.name) > 0;
        });
        if (hosts.empty()) throw Error("--exclude leaves none of the listed hosts");
        for (Host& host : hosts) {
            if (!is_this_host(host.name)) continue;
            if (own.empty()) own = host.name;
            host.name = own;
        }
    };
    settle(spec.hosts);
    for (App& app : spec.apps) settle(app.hosts);

    const std::vector<Host> distinct = distinct_hosts(spec);
    if (!spec.nodes) return;
    if (*spec.nodes > std::ssize(distinct))
        throw Error(fmt::format("-N {} was given, but the list has {}", *spec.nodes,
                                counted(std::ssize(distinct), "host")));
    std::set<std::string> kept;
    for (int i = 0; i < *spec.nodes; ++i) kept.insert(distinct[static_cast<std::size_t>(i)].name);
    std::erase_if(spec.hosts, [&](const Host& host) { return !kept.contains(host.name); });
}

std::vector<Host> distinct_hosts(const JobSpec& spec) {
    std::vector<Host> hosts;
    std::set<std::string> seen;
    for (const App& app : spec.apps) {
        for (const Host& host : app.hosts.empty() ? spec.hosts : app.hosts) {
            if (seen.insert(host.name).second) hosts.push_back(host);
        }
    }
    return hosts;
}

}  // namespace rankrun::launcher
