#include "start/method.hpp"

#include <fmt/core.h>

#include "hub/mapping.hpp"
#include "io/console.hpp"
#include "job/wording.hpp"
#include "start/dry_run.hpp"
#include "start/slurm/step.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::array kStartMethods{start_by_hand,       start_in_passthrough, start_as_shared_task,
                                   start_as_slurm_task, start_in_allocation,  start_over_ssh,
                                   start_on_this_host};

void warn_of_unused_options(StartMethod& method, const JobSpec& spec) {
    const auto warn = [&method](bool given, const char* option, const char* reason) {
        if (given && !method.uses(option))
            method.role.warnings.push_back(fmt::format("{} has no effect, since {}", option, reason));
    };
    warn(!spec.start.srun_arguments.empty(), "--srun-arg", "rankrun starts no srun here");
    warn(spec.start.passthrough, "--passthrough", "this is no task of an srun that you started");
    warn(!spec.start.ssh.empty() && spec.start.expects_ssh, "--ssh",
         method.nodes().empty() ? "no other host is listed" : "srun starts the launchers");
    warn(!spec.start.excluded.empty() && spec.layout.hosts.empty(), "--exclude",
         "rankrun does not choose the nodes here");
    warn(!spec.failure.requeue_codes.empty() && method.role.scheduler.job_id.empty(), "--requeue-on",
         "this is no Slurm job");
    method.role.warnings.insert(method.role.warnings.end(), spec.start.notices.begin(),
                                spec.start.notices.end());
}

void check_size(const Role& role, const JobSpec& spec) {
    const int spares = spec.node_rules.spares, working = role.launchers - spares,
              each = spec.layout.ranks.value_or(0);
    if (working < 1)
        throw Error(fmt::format("--spare-nodes {} leaves none of the job's {} for ranks", spares,
                                counted(role.launchers, "launcher")));
    // Launchers that are started by hand may each have a different -n, so their total is unknown here.
    if (!role.has_own_console && !spec.layout.total && each > kMaxRanks / working)
        throw Error(fmt::format("{} ranks on each of {} nodes are more than the {} of one job", each, working,
                                kMaxRanks));
}

}  // namespace

StartMethod::StartMethod(const JobSpec& spec, os::Environment environment, const char* mode,
                         std::string reason)
    : name(mode), why(std::move(reason)), spec_(spec), environment_(std::move(environment)) {
    role.scheduler = describe_slurm(environment_, spec.variables.describes_ranks);
}

Layout StartMethod::foresee_layout(const Offer& own) const {
    return lay_out_job(spec_, {own});
}

std::string StartMethod::dry_run() {
    say_notices(spec_.verbosity, role.warnings);
    Placer placer(spec_.apps, spec_.layout, spec_.placement, role, environment_);
    const Launch launch{.layout = foresee_layout(placer.offer())};
    ShownPlan shown;
    for (const NodeAssignment& node : launch.layout.nodes)
        shown.add(plan_of_node(spec_, role, environment_, placer, launch, node));
    shown.say_warnings(spec_);
    return spec_.start.json ? info::plan_json(shown.ranks, shown.note) : info::plan_table(shown.ranks);
}

std::unique_ptr<StartMethod> find_start_method(const JobSpec& spec, const Surroundings& here) {
    std::unique_ptr<StartMethod> method;
    for (const auto* next = kStartMethods.begin(); !method; ++next) method = (*next)(spec, here);
    check_size(method->role, spec);
    if (method->role.launcher == 0 && !method->role.has_starter) warn_of_unused_options(*method, spec);
    return method;
}

int run_job(JobSpec spec, const Surroundings& here) {
    if (!spec.start.passthrough && is_users_task(here, spec.rendezvous, spec.placement, spec.start))
        take_gpus_of_task(spec.placement, spec, here.environment);
    if (spec.pairs.wanted) return run_each_pair(spec, here);
    const std::unique_ptr<StartMethod> method = find_start_method(spec, here);
    const bool is_first = method->role.launcher == 0;
    if (spec.verbosity.verbose && is_first) say(fmt::format("{} mode, since {}", method->name, method->why));
    if (spec.start.dry_run) {
        print(method->dry_run());
        return 0;
    }
    const int code = method->run();
    if (spec.failure.requeues(code) && is_first && !method->role.has_starter)
        requeue_job(code, here.environment);
    return code;
}

}  // namespace rankrun::launcher
