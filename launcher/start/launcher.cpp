#include "start/launcher.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "agent/agent.hpp"
#include "job/wording.hpp"
#include "os/random.hpp"
#include "ranks/signals.hpp"
#include "ranks/variables.hpp"
#include "start/lent_input.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/variables.hpp"
#include "start/surroundings.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

int run_launcher(const JobSpec& spec, const Context& context, const os::Environment& inherited,
                 const std::vector<int>& descriptors, Gathering gathering) {
    const std::string id = os::random_hex(12);
    Setup setup{.spec = spec,
                .role = static_cast<const Role&>(context),
                .inherited = inherited,
                .id = id,
                .folders = JobFolders(id, spec, inherited),
                .named_descriptors = descriptors,
                .hub = std::move(gathering.hub),
                .hooks = {.allowed_gpus = gpus_allowed_by_slurm(inherited),
                          .describe_ranks = describe_ranks_to_slurm_programs,
                          .pass_on_status = gathering.pass_on_status,
                          .admit_latecomers = gathering.admit_latecomers}};
    if (context.mode == Mode::hybrid) setup.hooks.hidden_gpu_warnings = hidden_gpu_warning(inherited);
    for (const App& app : spec.apps) setup.users.push_back(user_environment(inherited, app, true));
    FrontPlan plan{.child = [&setup](Lifeline& front) { run_agent(setup, front); },
                   .clean_up =
                       [&setup] {
                           setup.folders.remove_own();
                           setup.folders.remove_shared();
                       },
                   .suspends = context.mode != Mode::hybrid && context.mode != Mode::remote};
    plan.meanwhile = [&](const auto& send) {
        if (context.has_links()) {
            setup.hub.socket.reset();
            gathering.admit_latecomers = setup.hooks.admit_latecomers = {};  // and so its socket
            gathering.meet(setup.hub.invitation,
                           [&send](const Invitation& invitation) { send(wire::encode(invitation)); });
        }
        setup.folders.remove_those_of_dead_jobs();
    };
    try {
        if (!spec.debug_rank) return run_front(plan);
        return run_lending_input(spec, plan, [&setup](Lifeline& front, int source, bool /*shared*/) {
            ::dup2(source, STDIN_FILENO);
            run_agent(setup, front);
        });
    } catch (const Interrupted&) {
        const int signal = pending_stop_signal();
        if (signal == 0) return kExitError;  // the launcher that called it off has said why
        throw ExitError(exit_code_for_signal(signal),
                        fmt::format("got {} while waiting for the other launchers", signal_name(signal)));
    }
}

}  // namespace rankrun::launcher
