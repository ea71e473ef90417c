// The start method for hybrid mode: a task of an srun step is a launcher, and forks its ranks.
#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "ranks/environment.hpp"
#include "ranks/signals.hpp"
#include "start/launcher.hpp"
#include "start/slurm/planning_step.hpp"
#include "start/slurm/status_file.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/step_meeting.hpp"

namespace rankrun::launcher {
namespace {

class SlurmTask : public LocalLauncher {
public:
    SlurmTask(const JobSpec& spec, const Surroundings& here)
        : LocalLauncher(spec, here.environment, "hybrid",
                        "this is a task of an srun step, and an option makes it a launcher") {
        role.has_starter = here.relayed.has_value();
        read_task(role, spec, environment_);
        if (here.relayed) take_over_request(*here.relayed);
        if (!role.has_starter && !spec.layout.counts_ranks()) role.default_ranks = 1;
        warn_of_oom_kill(role, spec.failure, environment_);
        if (role.launchers > kMaxLaunchers)
            throw Error(fmt::format("{} launchers are more than the {} of one job; run one task a node",
                                    role.launchers, kMaxLaunchers));
        meeting_.emplace(spec, spec.rendezvous, role, environment_);
    }

    std::string dry_run() override {
        return role.has_starter ? plan_as_launcher_of_step(spec_, role, meeting_->backend(), environment_)
                                : LocalLauncher::dry_run();
    }

    int run() override {
        if (spec_.program.debug_rank && !role.has_starter && ::isatty(STDIN_FILENO) == 0)
            role.warnings.emplace_back(
                "srun keeps Ctrl-C and Tab from gdb; for --debug, run rankrun in salloc, without srun");
        try {
            return LocalLauncher::run();
        } catch (const std::exception& error) {
            if (role.launchers == 1 || pending_stop_signal() != 0) throw;
            say(fmt::format("on {}: {}", host_name(), error.what()));
            cancel_rendezvous(environment_);
            return exit_code_for(error);
        }
    }

private:
    // A launcher that rankrun's own srun started represents all tasks and CPUs that the job requested on its
    // node.
    void take_over_request(const HeldNode& request) {
        why = "rankrun's own srun started this launcher";

        role.tasks = request.tasks;
        // The step's SLURM_CPUS_PER_TASK is either the whole node's count, or a value that the user gave to
        // srun.
        role.asked_cpus =
            role.asked_cpus > 0 ? std::min(role.asked_cpus, request.asked_cpus) : request.asked_cpus;
        const auto check = [&](int held, const char* noun, const char* variable) {
            const long long given = environment_.number(variable).value_or(0);
            if (given >= held) return;
            role.warnings.push_back(fmt::format(
                "on a node where the job holds {}, Slurm gave this step {}; -v shows the srun that asked",
                counted(held, noun), given));
        };
        check(request.gpus, "GPU", "SLURM_GPUS_ON_NODE");
        check(role.asked_cpus, "CPU", "SLURM_CPUS_ON_NODE");
        environment_.erase("SLURM_CPUS_PER_TASK");  // it counts the launcher's CPUs, not a rank's
        if (spec_.output.framed) environment_.erase("SLURM_LABELIO");  // a rank's own srun would read it
    }

    Rendezvous rendezvous() override {
        Rendezvous meeting = meeting_->rendezvous();
        const auto path = environment_.get(kStatusVariable);
        if (!path) return meeting;
        // A launcher that is cut off blames node 0, so only a possible leader may overwrite an existing
        // status.
        const bool may_lead = role.launcher == 0 || spec_.node_rules.failover;
        meeting.hooks.pass_on_status = [path, may_lead](const JobStatus& status) {
            return (!may_lead && read_status_file(*path)) || write_status_file(*path, status);
        };
        return meeting;
    }

    Layout foresee_layout(const Offer& own) const override {
        return own_layout(spec_, role, environment_, own);
    }

    std::optional<StepMeeting> meeting_;
};

}  // namespace

std::unique_ptr<StartMethod> start_as_slurm_task(const JobSpec& spec, const Surroundings& here) {
    if (!here.relayed && !is_users_task(here, spec.rendezvous, spec.placement, spec.start)) return nullptr;
    return std::make_unique<SlurmTask>(spec, here);
}

}  // namespace rankrun::launcher
