// The start method for shared mode: srun has started rankrun once for each rank, and the tasks of a node
// share one launcher. ranks/tasks/shim.hpp shows the processes. Each task goes through these steps:
//
//     1. It finds its program, CPUs and GPUs, and sends them to the node's first task.
//     2. The first task meets those of the other nodes, and forks the launcher.
//     3. Each task becomes a shim.
#include <fcntl.h>
#include <fmt/core.h>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/files.hpp"
#include "os/text.hpp"
#include "ranks/environment.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "ranks/tasks/shim.hpp"
#include "start/launcher.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/step_meeting.hpp"
#include "start/slurm/task_meeting.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

void give_up_stdin() {
    const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    ::dup2(nothing.get(), STDIN_FILENO);
}

// Returns the descriptors that the program would have inherited without rankrun, except for Slurm's PMI.
std::vector<int> inherited_descriptors(const os::Environment& environment) {
    std::vector<int> kept;
    for (const std::string& name : os::list_folder("/proc/self/fd")) {
        const int fd = static_cast<int>(os::parse_integer(name).value_or(0));
        if (fd > STDERR_FILENO && fd != kExtraDescriptor && fd != environment.number("PMI_FD") &&
            ::fcntl(fd, F_GETFD) == 0)
            kept.push_back(fd);
    }
    std::ranges::sort(kept);
    return kept;
}

// Returns the variables of the task that its rank must keep, although a launcher usually replaces them.
std::vector<Setting> overrides_for(const os::Environment& user, bool keeps_addresses) {
    // Cray's MPI can use only Slurm's own plugin.
    const bool keeps_pmi = user.has("PALS_APID");
    std::vector<Setting> overrides;
    if (keeps_pmi) overrides = {{"PMI_FD"}, {"PMI_PORT"}, {"PMI_ID"}};
    for (const auto& [name, value] : user.entries()) {
        const bool is_users =
            os::matches(name, {"MASTER_ADDR", "MASTER_PORT", kErrorFileVariable, "RRUN_COORD_DIR",
                               "RANKRUN_COORD_DIR", "RANKRUN_ADDR", "RANKRUN_TOKEN"});
        if ((keeps_addresses && is_users) || (keeps_pmi && name.starts_with("PMI_")))
            overrides.push_back({name, value});
    }
    return overrides;
}

// A job that only a default has put under rankrun's management keeps each task's stdin and the user's
// addresses. A recovery would need new ones.
bool keeps_srun_habits(const JobSpec& spec) {
    return spec.start.is_managed_by_default && !spec.failure.recovers() && !spec.layout.counts_ranks();
}

bool leaves_grace_to_slurm(const JobSpec& spec) {
    return keeps_srun_habits(spec) && !spec.start.has_default("--grace");
}

class SharedTask : public LocalLauncher {
public:
    SharedTask(const JobSpec& spec, const Surroundings& here, bool independent)
        : LocalLauncher(spec, here.environment, "shared", "this is a task of an srun step"),
          independent_(independent) {
        read_task(role, spec, environment_);
        role.default_ranks = spec.layout.ranks ? 0 : 1;
        warn_of_oom_kill(role, spec.failure, environment_);
        // The ranks are the tasks, so Slurm's variables describe them already.
        if (independent) role.scheduler.describe_node = {};
    }

    int run() override {
        const std::vector<int> kept =
            independent_ ? inherited_descriptors(environment_) : descriptors_for_ranks(spec_.apps);
        hide_inherited_descriptors();
        take_over_signals();
        ShimSetup shim{.task = role.launcher,
                       .job = spec_,
                       .placement = spec_.placement,
                       .role = role,
                       .environment = environment_,
                       .stdin_rank = keeps_srun_habits(spec_) ? role.launcher : spec_.program.stdin_rank,
                       .independent = independent_,
                       .leaves_grace_to_slurm = leaves_grace_to_slurm(spec_),
                       .kept_descriptors = kept};
        try {
            shim.sockets = meet();
        } catch (const Interrupted&) {
            const int signal = pending_stop_signal();
            return signal == 0 ? kExitError : exit_code_for_signal(signal);
        } catch (const std::exception& error) {
            say(fmt::format("on {}: {}", host_name(), error.what()));
            if (role.launchers > 1) cancel_rendezvous(environment_);
            return exit_code_for(error);
        }
        return run_front({.child = [&shim](Lifeline& front) { run_shim(shim, front); },
                          .meanwhile = [&shim](const auto& /*send*/) { shim.sockets = {}; },
                          .clean_up = [] {},
                          .suspends = false});
    }

private:
    TaskSockets meet() {
        const NodeOfStep node = node_of_step(role, environment_);
        Role of_node = role;
        of_node.launcher = node.number;
        of_node.launchers = node.count;
        TaskMeeting neighbours(role.launcher, node.tasks, shared_options(), spec_, environment_);
        StepMeeting nodes(spec_, spec_.rendezvous, of_node, environment_);
        if (!neighbours.is_first()) {
            TaskSockets sockets = neighbours.join(describe());
            if (nodes.takes_every_task()) witness_quietly();
            return sockets;
        }
        gathered_ = neighbours.gather(describe());
        Rendezvous others = nodes.rendezvous();
        const auto find_hub = [&others] {
            std::string found;
            others.meet(others.hub.contact_info,
                        [&found](const ContactInfo& hub) { found = wire::encode(hub); });
            return found;
        };
        if (node.count > 1) others.hub.contact_info = wire::decode<ContactInfo>(nodes.meet_apart(find_hub));
        hub_ = std::move(others.hub);

        const pid_t child = ::fork();
        if (child < 0) throw resource_error("cannot start this node's launcher");
        if (child == 0) ::_exit(become_launcher(of_node));
        hub_ = {};
        gathered_.tasks.clear();
        return std::move(gathered_.own);
    }

    // The first task of each node reports whatever goes wrong at the meeting.
    void witness_quietly() const {
        try {
            witness_meeting(StepMeeting(spec_, spec_.rendezvous, role, environment_).backend());
        } catch (const Error&) {
            throw Interrupted("");
        }
    }

    std::string shared_options() const {
        wire::Encoder encoder;
        encoder(independent_, spec_.failure, spec_.node_rules, spec_.timeouts, spec_.report, spec_.program,
                spec_.output, spec_.rendezvous);
        return encoder.take();
    }

    // An error is left to the agent, which ends the job on every node and says why once.
    TaskHello describe() {
        const App& app = spec_.apps.front();
        const os::Environment user = user_environment(environment_, app, /*forks=*/false);
        TaskHello hello{.id = role.launcher,
                        .app = app,
                        .placement = spec_.placement,
                        .environment = settings_of(environment_),
                        .overrides = overrides_for(user, independent_ || keeps_srun_habits(spec_))};
        try {
            hello.program = find_program(spec_.program, app, user).found();
            hello.findings = encode_findings(
                Placer(spec_.apps, spec_.layout, spec_.placement, role, environment_).findings());
        } catch (const std::exception& error) {
            hello.error = StopRequest{exit_code_for(error), error.what()};
        }
        if (role.launcher == 0 && (independent_ || keeps_srun_habits(spec_)))
            std::ranges::move(master_warning(user.text("MASTER_ADDR"), user),
                              std::back_inserter(role.warnings));
        return hello;
    }

    // The launcher may outlive this task, so it holds on to nothing of it but stdout and stderr.
    int become_launcher(const Role& of_node) noexcept {
        try {
            ::setsid();
            give_up_stdin();
            gathered_.own = {};
            role.launcher = of_node.launcher;
            role.launchers = of_node.launchers;
            return LocalLauncher::run();
        } catch (const std::exception& error) {
            say(fmt::format("on {}: {}", host_name(), error.what()));
            return exit_code_for(error);
        }
    }

    Rendezvous rendezvous() override {
        return {.hub = std::move(hub_),
                .meet = [](const ContactInfo& hub, const auto& deliver) { deliver(hub); }};
    }

    void adjust(Setup& setup) override {
        setup.spec.failure.independent = independent_;
        if (keeps_srun_habits(spec_)) setup.spec.failure.managing_default = spec_.start.managing_option;
        setup.spec.failure.leaves_grace_to_slurm = leaves_grace_to_slurm(spec_);
        setup.spec.program.stdin_rank.reset();  // each shim has its own stdin
        setup.tasks = std::move(gathered_.tasks);
        setup.may_share_memory = gathered_.may_share_memory;
    }

    Layout foresee_layout(const Offer& own) const override {
        return own_layout(spec_, role, environment_, own);
    }

    bool independent_;
    TaskMeeting::Gathered gathered_;
    HubListener hub_;
};

}  // namespace

std::unique_ptr<StartMethod> start_as_shared_task(const JobSpec& spec, const Surroundings& here) {
    if (!is_users_task(here, spec.rendezvous, spec.placement, spec.start)) return nullptr;
    if (option_for_launchers(spec, spec.start, spec.rendezvous).empty())
        return std::make_unique<SharedTask>(spec, here, /*independent=*/true);

    // A task that is alone on its node has nothing to share, and gdb needs a launcher that owns its terminal.
    const os::Environment& environment = here.environment;
    const bool has_neighbours =
        environment.number("SLURM_STEP_NUM_TASKS") > environment.number("SLURM_STEP_NUM_NODES");
    const bool is_one_rank = (!spec.layout.counts_ranks() || spec.layout.ranks == 1) &&
                             spec.apps.size() == 1 && !spec.layout.by_slots;
    if ((!has_neighbours && !keeps_srun_habits(spec)) || !is_one_rank || spec.program.debug_rank)
        return nullptr;
    return std::make_unique<SharedTask>(spec, here, /*independent=*/false);
}

}  // namespace rankrun::launcher
