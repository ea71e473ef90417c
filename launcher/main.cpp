// rankrun: from the arguments and the environment to a context, and from there to one of the ways of running.
#include <fmt/core.h>
#include <algorithm>

#include "agent/agent.hpp"
#include "agent/dry_run.hpp"
#include "context/rank_environment.hpp"
#include "context/relay.hpp"
#include "exit_codes.hpp"
#include "link/addresses.hpp"
#include "os/random.hpp"
#include "output/messages.hpp"
#include "slurm/allocation.hpp"
#include "slurm/passthrough.hpp"
#include "slurm/step.hpp"
#include "slurm/surroundings.hpp"
#include "supervision/limits.hpp"
#include "supervision/signals.hpp"
#include "supervision/spawn.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

int print(const std::string& text) {
    if (const int code = write_fully(STDOUT_FILENO, text); code != 0)
        throw os::SystemError("cannot write to stdout", code);
    return 0;
}

Duration link_timeout(const os::Environment& environment) {
    constexpr const char* kName = "RANKRUN_LINK_TIMEOUT";
    return std::max(parse_duration(kName, environment.get(kName).value_or("10s")), Duration(100));
}

// Call before any descriptor of rankrun's own is open.
std::vector<int> descriptors_for_ranks(const Options& options, const Context& context) {
    std::vector<std::string> words = options.command;
    for (const Setting& setting : options.settings) words.push_back(setting.value.value_or(""));
    std::vector<int> named = descriptors_named_in(words);
    if (!named.empty() && context.mode == Mode::allocation) {
        say_notices(options, {fmt::format("the arguments name descriptor {}, which srun does not pass on; "
                                          "use a file that all nodes share",
                                          named[0])});
    } else if (std::count(named.begin(), named.end(), kExtraDescriptor) > 0) {
        throw Error(
            fmt::format("the arguments name descriptor {}, which is PMI_FD in every rank; use another",
                        kExtraDescriptor));
    }
    return named;
}

int run_with_agent(const Options& options, const Context& context, const os::Environment& inherited,
                   const std::vector<int>& descriptors) {
    const std::string id = os::random_hex(12);
    Setup setup{.options = options,
                .context = context,
                .inherited = inherited,
                .user = user_environment(inherited, options, true),
                .id = id,
                .folders = JobFolders(id, options, inherited),
                .link_timeout = link_timeout(inherited),
                .named_descriptors = descriptors};
    FrontPlan plan{.child = [&setup](Lifeline& front) { run_agent(setup, front); },
                   .clean_up = [&setup] { setup.folders.remove(); },
                   .suspends = context.mode != Mode::hybrid};
    if (context.launchers > 1) {
        if (context.launcher == 0) setup.door = open_hub_door(options, context, inherited);
        plan.meanwhile = [&](const auto& send) {
            setup.door.listener.reset();
            ::setenv("PMIX_MCA_gds", "hash", 0);  // as Slurm's client, this starts 10 ms sooner
            raise_open_file_limit();              // the env backend holds a connection for each launcher
            meet(meeting_options(options, context), setup.door.invitation, inherited,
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

int run_here(const Options& options, const Context& context, const os::Environment& inherited) {
    if (!options.interface.empty() && context.mode != Mode::allocation) {
        own_addresses(options.interface, inherited);  // so that a mistake stops every launcher at once
    }
    if (options.dry_run) return print(dry_run(options, context, inherited));
    if (context.mode == Mode::passthrough) run_passthrough(options, context, inherited);
    const std::vector<int> descriptors = descriptors_for_ranks(options, context);
    take_over_signals();
    hide_inherited_descriptors();
    if (context.mode == Mode::allocation) return run_in_allocation(options, context, inherited);
    return run_with_agent(options, context, inherited, descriptors);
}

int run(std::vector<std::string> arguments) {
    reserve_standard_descriptors();
    Surroundings here = current_surroundings();
    here.relayed = take_relayed(arguments, here.environment.text("SLURMD_NODENAME"));
    Options options = parse_options(arguments);
    if (!options.answer.empty()) return print(options.answer);

    const Context context = find_context(options, here);
    const bool task = context.mode == Mode::hybrid || context.mode == Mode::passthrough;
    if (task && !context.relayed && !options.counts_ranks()) options.ranks = 1;
    if (context.relayed) here.environment.erase("SLURM_CPUS_PER_TASK");  // the launcher's, and no rank's
    if (options.verbose && context.launcher == 0)
        say(fmt::format("{} mode, since {}", mode_name(context.mode), context.why));

    try {
        return run_here(options, context, here.environment);
    } catch (const std::exception& error) {
        if (context.mode != Mode::hybrid || context.launchers == 1 || options.dry_run ||
            pending_stop_signal() != 0)
            throw;
        say(fmt::format("on {}: {}", host_name(), error.what()));
        call_off_meeting(here.environment);
        return exit_code_for(error);
    }
}

}  // namespace
}  // namespace rankrun::launcher

int main(int argc, char** argv) {
    using namespace rankrun::launcher;
    try {
        return run({argv + std::min(argc, 1), argv + argc});
    } catch (const std::exception& error) {
        say(error.what());
        return exit_code_for(error);
    }
}
