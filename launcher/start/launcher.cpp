#include "start/launcher.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <algorithm>

#include "agent/agent.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/random.hpp"
#include "ranks/environment.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "start/stdin_forwarder.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

std::vector<int> descriptors_for_ranks(const std::vector<App>& apps) {
    std::vector<int> named = descriptors_named_in(apps);
    if (std::ranges::count(named, kExtraDescriptor) > 0)
        throw Error(
            fmt::format("the arguments name descriptor {}, which is PMI_FD in every rank; use another",
                        kExtraDescriptor));
    return named;
}

int LocalLauncher::run() {
    // Check --interface here, so that a wrong name stops every launcher at once, and not only node 0.
    if (!spec_.rendezvous.interface.empty() && !role.has_relay) own_addresses(spec_.rendezvous.interface);
    const std::vector<int> descriptors =
        role.has_relay ? std::vector<int>() : descriptors_for_ranks(spec_.apps);
    hide_inherited_descriptors();
    Rendezvous others = rendezvous();
    take_over_signals();

    const std::string id = os::random_hex(12);
    Setup setup{.spec = spec_,
                .role = role,
                .inherited = environment_,
                .id = id,
                .folders = JobFolders(id, spec_.rendezvous, environment_),
                .named_descriptors = descriptors,
                .hub = std::move(others.hub),
                .hooks = std::exchange(others.hooks, {})};
    if (last_status.is_open()) {
        setup.hooks.pass_on_status = [this, next = setup.hooks.pass_on_status](const JobStatus& status) {
            last_status.store(status);
            return next && next(status);
        };
    }
    adjust(setup);
    if (setup.tasks.empty()) setup.commands = spec_.apps;
    for (const App& app : setup.commands)
        setup.users.push_back(user_environment(environment_, app, /*forks=*/true));
    for (const Task& task : setup.tasks) {
        setup.commands.push_back(task.hello.app);
        setup.users.push_back(
            user_environment(environment_of(task.hello.environment), task.hello.app, /*forks=*/true));
    }
    FrontPlan plan{.child = [&setup](Lifeline& front) { run_agent(setup, front); },
                   .clean_up =
                       [&setup] {
                           setup.folders.remove_own();
                           setup.folders.remove_shared();
                       },
                   .suspends = !role.is_remote};
    plan.meanwhile = [&](const auto& send) {
        setup.tasks.clear();  // the tasks must notice if the agent dies
        if (role.has_links()) {
            setup.hub.socket.reset();
            setup.hooks.admit_joiners = {};  // this closes the front's copy of the hook's socket
            others.meet(setup.hub.contact_info,
                        [&send](const ContactInfo& contact_info) { send(wire::encode(contact_info)); });
        }
        ::sched_yield();  // the new agent may be waiting for this CPU
        setup.folders.remove_those_of_dead_jobs();
    };
    try {
        if (!spec_.program.debug_rank) return run_front(plan);
        return run_forwarding_stdin(spec_.program, plan,
                                    [&setup](Lifeline& front, int source, bool /*shared*/) {
                                        ::dup2(source, STDIN_FILENO);
                                        run_agent(setup, front);
                                    });
    } catch (const Interrupted&) {
        const int signal = pending_stop_signal();
        // Without a signal, another launcher cancelled the rendezvous, and has printed the reason.
        if (signal == 0) return kExitError;
        throw ExitError(exit_code_for_signal(signal),
                        fmt::format("got {} while waiting for the other launchers", signal_name(signal)));
    }
}

void LocalLauncher::mention_lone_launcher() {
    if (!spec_.rendezvous.address.empty())
        role.warnings.emplace_back("--coord-addr has no effect, since this job has one launcher");
    if (!spec_.rendezvous.interface.empty())
        role.warnings.emplace_back("--interface has no effect, since this job has one launcher");
}

std::unique_ptr<StartMethod> start_on_this_host(const JobSpec& spec, const Surroundings& here) {
    const std::string why = why_not_slurm(spec.rendezvous, spec.placement, here.environment);
    if (spec.node_rules.most > 1 && spec.placement.topology.empty())
        throw Error(fmt::format("-N {} needs a Slurm allocation, or --node-rank on each of the launchers; {}",
                                *spec.node_rules.most, why));
    auto method = std::make_unique<LocalLauncher>(spec, here.environment, "local", why);
    if (const auto hosts = distinct_hosts(spec.apps, spec.layout.hosts); !hosts.empty())
        method->role.listed_as = hosts[0].name;
    method->mention_lone_launcher();
    return method;
}

}  // namespace rankrun::launcher
