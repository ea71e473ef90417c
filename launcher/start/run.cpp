#include "start/run.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "agent/agent.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/values.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/random.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "ranks/variables.hpp"
#include "start/dry_run.hpp"
#include "start/meeting.hpp"
#include "start/slurm/allocation.hpp"
#include "start/slurm/passthrough.hpp"
#include "start/slurm/status_file.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/variables.hpp"
#include "start/surroundings.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

Duration link_timeout(const os::Environment& environment) {
    constexpr const char* kName = "RANKRUN_LINK_TIMEOUT";
    return std::max(parse_duration(kName, environment.get(kName).value_or("10s")), Duration(100));
}

// Call before any descriptor of rankrun's own is open.
std::vector<int> descriptors_for_ranks(const JobSpec& spec, const Context& context) {
    std::vector<std::string> words;
    for (const App& app : spec.apps) {
        words.insert(words.end(), app.command.begin(), app.command.end());
        for (const Setting& setting : app.settings) words.push_back(setting.value.value_or(""));
    }
    std::vector<int> named = descriptors_named_in(words);
    if (!named.empty() && context.mode == Mode::allocation) {
        say_notices(spec, {fmt::format("the arguments name descriptor {}, which srun does not pass on; "
                                       "use a file that all nodes share",
                                       named[0])});
    } else if (std::count(named.begin(), named.end(), kExtraDescriptor) > 0) {
        throw Error(
            fmt::format("the arguments name descriptor {}, which is PMI_FD in every rank; use another",
                        kExtraDescriptor));
    }
    return named;
}

StartHooks slurm_hooks(const Context& context, const os::Environment& inherited) {
    StartHooks hooks{.allowed_gpus = gpus_allowed_by_slurm(inherited),
                     .describe_ranks = describe_ranks_to_slurm_programs};
    if (context.mode == Mode::hybrid) hooks.hidden_gpu_warnings = hidden_gpu_warning(inherited);
    if (const auto path = inherited.get(kStatusVariable))
        hooks.pass_on_status = [path](const JobStatus& status) { return write_status_file(*path, status); };
    return hooks;
}

int run_with_agent(const JobSpec& spec, const Context& context, const os::Environment& inherited,
                   const std::vector<int>& descriptors) {
    const std::string id = os::random_hex(12);
    Setup setup{.spec = spec,
                .role = static_cast<const Role&>(context),
                .inherited = inherited,
                .id = id,
                .folders = JobFolders(id, spec, inherited),
                .link_timeout = link_timeout(inherited),
                .named_descriptors = descriptors,
                .hooks = slurm_hooks(context, inherited)};
    for (const App& app : spec.apps) setup.users.push_back(user_environment(inherited, app, true));
    FrontPlan plan{.child = [&setup](Lifeline& front) { run_agent(setup, front); },
                   .clean_up =
                       [&setup] {
                           setup.folders.remove_own();
                           setup.folders.remove_shared();
                       },
                   .suspends = context.mode != Mode::hybrid};
    if (context.launchers > 1) {
        if (context.launcher == 0) setup.hub = listen_for_launchers(spec, context, inherited);
        plan.meanwhile = [&](const auto& send) {
            setup.hub.socket.reset();
            ::setenv("PMIX_MCA_gds", "hash", 0);  // as Slurm's client, this starts 10 ms sooner
            raise_open_file_limit();              // the env backend holds a connection for each launcher
            meet(meeting_options(spec, context), setup.hub.invitation, inherited,
                 [&send](const Invitation& invitation) { send(wire::encode(invitation)); });
        };
    }
    try {
        return run_front(plan);
    } catch (const Interrupted&) {
        const int signal = pending_stop_signal();
        if (signal == 0) return kExitError;  // the launcher that called it off has said why
        throw ExitError(exit_code_for_signal(signal),
                        fmt::format("got {} while waiting for the other launchers", signal_name(signal)));
    }
}

int run_here(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    if (!spec.interface.empty() && context.mode != Mode::allocation) {
        own_addresses(spec.interface, inherited);  // so that a mistake stops every launcher at once
    }
    if (spec.dry_run) {
        print(dry_run(spec, context, inherited));
        return 0;
    }
    if (context.mode == Mode::passthrough) run_passthrough(spec, context, inherited);
    const std::vector<int> descriptors = descriptors_for_ranks(spec, context);
    take_over_signals();
    hide_inherited_descriptors();
    if (context.mode == Mode::allocation) return run_in_allocation(spec, context, inherited);
    return run_with_agent(spec, context, inherited, descriptors);
}

}  // namespace

int run_job(JobSpec spec, Surroundings here) {
    const Context context = find_context(spec, here);
    const bool task = context.mode == Mode::hybrid || context.mode == Mode::passthrough;
    if (task && !context.relayed && !spec.counts_ranks()) spec.ranks = 1;
    if (context.relayed) here.environment.erase("SLURM_CPUS_PER_TASK");  // the launcher's, and no rank's
    if (spec.verbose && context.launcher == 0)
        say(fmt::format("{} mode, since {}", mode_name(context.mode), context.why));

    try {
        return run_here(spec, context, here.environment);
    } catch (const std::exception& error) {
        if (context.mode != Mode::hybrid || context.launchers == 1 || spec.dry_run ||
            pending_stop_signal() != 0)
            throw;
        say(fmt::format("on {}: {}", host_name(), error.what()));
        call_off_meeting(here.environment);
        return exit_code_for(error);
    }
}

void print(const std::string& text) {
    if (const int code = write_fully(STDOUT_FILENO, text); code != 0)
        throw os::SystemError("cannot write to stdout", code);
}

}  // namespace rankrun::launcher
