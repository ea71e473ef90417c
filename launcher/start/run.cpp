#include "start/run.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "io/terminal.hpp"
#include "job/values.hpp"
#include "link/addresses.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "ranks/variables.hpp"
#include "start/dry_run.hpp"
#include "start/hosts.hpp"
#include "start/launcher.hpp"
#include "start/meeting.hpp"
#include "start/named_ports.hpp"
#include "start/pairs/each_pair.hpp"
#include "start/roll_call.hpp"
#include "start/slurm/allocation.hpp"
#include "start/slurm/passthrough.hpp"
#include "start/slurm/requeue.hpp"
#include "start/slurm/status_file.hpp"
#include "start/slurm/step.hpp"
#include "start/ssh/starter.hpp"

namespace rankrun::launcher {
namespace {

// Call before any descriptor of rankrun's own is open.
std::vector<int> descriptors_for_ranks(const JobSpec& spec, const Context& context) {
    std::vector<std::string> words;
    for (const App& app : spec.apps) {
        words.insert(words.end(), app.command.begin(), app.command.end());
        for (const Setting& setting : app.settings) words.push_back(setting.value.value_or(""));
    }
    std::vector<int> named = descriptors_named_in(words);
    if (!named.empty() && (context.mode == Mode::allocation || context.mode == Mode::ssh)) {
        say_notices(spec, {fmt::format("the arguments name descriptor {}, which {} does not pass on; "
                                       "use a file that all nodes share",
                                       named[0], context.mode == Mode::ssh ? "ssh" : "srun")});
    } else if (std::count(named.begin(), named.end(), kExtraDescriptor) > 0) {
        throw Error(
            fmt::format("the arguments name descriptor {}, which is PMI_FD in every rank; use another",
                        kExtraDescriptor));
    }
    return named;
}

Gathering through_backend(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    Gathering gathering;
    // A launcher that is cut off blames node 0, so node 0's own verdict prevails.
    const bool may_lead = context.launcher == 0 || spec.node_rules.failover;
    if (const auto path = inherited.get(kStatusVariable))
        gathering.pass_on_status = [path, may_lead](const JobStatus& status) {
            return (!may_lead && read_status_file(*path)) || write_status_file(*path, status);
        };
    if (context.launchers == 1) return gathering;
    if (context.launcher == 0)
        gathering.hub = listen_for_launchers(spec, inherited, meets_on_one_host(spec, context, inherited));
    gathering.meet = [&](const Invitation& own, const auto& deliver) {
        ::setenv("PMIX_MCA_gds", "hash", 0);  // as Slurm's client, this starts 10 ms sooner
        raise_open_file_limit();              // the env backend holds a connection for each launcher
        meet(meeting_options(spec, context), own, inherited, deliver);
    };
    return gathering;
}

int run_here(const JobSpec& spec, Context context, const os::Environment& inherited) {
    if (!spec.interface.empty() && context.mode != Mode::allocation && context.mode != Mode::ssh) {
        own_addresses(spec.interface, inherited);  // so that a mistake stops every launcher at once
    }
    if (spec.dry_run) {
        print(dry_run(spec, context, inherited));
        return 0;
    }
    if (context.mode == Mode::passthrough) run_passthrough(spec, context, inherited);
    const std::vector<int> descriptors = descriptors_for_ranks(spec, context);
    hide_inherited_descriptors();
    std::optional<Gathering> called = spec.torch.endpoint.empty() && !spec.is_open()
                                          ? std::nullopt
                                          : std::optional(call_the_roll(spec, context, inherited));
    take_over_signals();
    std::optional<RawKeys> keys;
    if (spec.debug_rank) keys.emplace();
    if (spec.debug_rank && context.mode == Mode::hybrid && !context.relayed && ::isatty(STDIN_FILENO) == 0)
        context.warnings.emplace_back(
            "srun keeps Ctrl-C and Tab from gdb; for --debug, run rankrun in salloc, without srun");
    if (context.mode == Mode::allocation) return run_in_allocation(spec, context, inherited);
    if (context.mode == Mode::ssh) return run_over_ssh(spec, context, inherited);
    return run_launcher(spec, context, inherited, descriptors,
                        called ? std::move(*called) : through_backend(spec, context, inherited));
}

}  // namespace

int run_job(JobSpec spec, Surroundings here) {
    constexpr const char* kLinkTimeout = "RANKRUN_LINK_TIMEOUT";
    if (!spec.link_timeout && !here.environment.text(kLinkTimeout).empty())
        spec.link_timeout = parse_link_timeout(kLinkTimeout, here.environment.text(kLinkTimeout));
    if (!here.relayed) settle_hosts(spec, here.environment);
    if (spec.pairs.wanted) {
        JobSpec on_all = spec;
        on_all.total.reset();  // which counts a pair's ranks, and would limit the nodes
        return run_each_pair(spec, find_context(on_all, here), here.environment);
    }
    const Context context = find_context(spec, here);
    settle_named_ports(spec, context, here.environment);

    const bool task = context.mode == Mode::hybrid || context.mode == Mode::passthrough;
    if (task && !context.relayed && !spec.counts_ranks()) spec.ranks = 1;
    if (context.relayed) here.environment.erase("SLURM_CPUS_PER_TASK");  // the launcher's, and no rank's
    if (spec.verbose && context.launcher == 0)
        say(fmt::format("{} mode, since {}", mode_name(context.mode), context.why));

    try {
        const int code = run_here(spec, context, here.environment);
        if (spec.failure.requeues(code) && !context.relayed && context.launcher == 0 && !spec.dry_run)
            requeue_job(code, here.environment);
        return code;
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
