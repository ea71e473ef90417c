#include "start/method.hpp"

#include <fmt/core.h>

#include "agent/report.hpp"
#include "hub/mapping.hpp"
#include "io/console.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "start/dry_run.hpp"
#include "start/slurm/requeue.hpp"
#include "start/slurm/step.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::array kStartMethods{start_by_hand,       start_in_passthrough, start_as_shared_task,
                                   start_as_slurm_task, start_in_allocation,  start_over_ssh,
                                   start_on_this_host};

void warn_of_unused_options(StartMethod& method, const JobSpec& spec) {
    const auto warn = [&](bool given, const char* option, const char* reason) {
        if (given && !method.uses(option) && !spec.start.has_default(option))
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

// The leader runs --notify for the job's end. If it was lost, or never began, this process does.
void notify_in_place_of_leader(const JobSpec& spec, const os::Environment& environment, int code,
                               const std::string& detail) {
    if (spec.report.notify.empty()) return;
    EventLoop loop;
    Notifier notifier(loop, {spec.report.notify, environment}, [](const std::string& text) { say(text); });
    const Record record{"job_ended", {{"code", code}, {"detail", detail.substr(0, detail.find('\n'))}}};
    notifier.notify(record, report_line(record, /*first=*/false));
    notifier.finish();
}

int run_and_follow_up(StartMethod& method, const JobSpec& spec, const os::Environment& environment) {
    method.last_status.open();
    int code = 0;
    JobStatus status;
    try {
        code = method.run();
        status = method.last_status.load();
    } catch (const std::exception& error) {
        notify_in_place_of_leader(spec, environment, exit_code_for(error), error.what());
        throw;
    }
    // Without --node-rank, any launcher that is started by hand may turn out to be node 0, and most do not.
    if (status.is_followers && !spec.rendezvous.node_rank) return code;
    // Under --failover, the job may outlive a launcher, but not the rankrun that started them all.
    const bool is_over = !spec.node_rules.failover || !method.nodes().empty();
    if (code != 0 && !status.is_leaders && is_over)
        notify_in_place_of_leader(
            spec, environment, code,
            status.verdict.empty() ? "node 0 did not report the job's end" : status.verdict);
    if (spec.failure.requeues(code)) requeue_job(code, status.bad_nodes, environment);
    return code;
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

void mention_defaults(const StartOptions& start) {
    if (!start.shown_defaults.empty())
        say(fmt::format("from {}: {}", kOptionsVariable, quoted(start.shown_defaults)));
}

int run_job(JobSpec spec, const Surroundings& here) {
    if (!spec.start.passthrough && is_users_task(here, spec.rendezvous, spec.placement, spec.start))
        take_gpus_of_task(spec.placement, spec, here.environment);
    if (spec.compare.is_wanted()) return run_comparison(spec, here);
    std::unique_ptr<StartMethod> method;
    try {
        method = find_start_method(spec, here);
    } catch (const Error& error) {
        const bool is_one_of_many = in_step(here.environment) || spec.rendezvous.node_rank || spec.is_open();
        if (!is_one_of_many && !spec.start.dry_run)
            notify_in_place_of_leader(spec, here.environment, exit_code_for(error), error.what());
        throw;
    }
    const bool is_first = method->role.launcher == 0;
    if (spec.verbosity.verbose && is_first) {
        if (!method->role.has_starter) mention_defaults(spec.start);
        say(fmt::format("{} mode, since {}", method->name, method->why));
    }
    if (spec.start.dry_run) {
        print(method->dry_run());
        return 0;
    }
    const bool has_last_word = is_first && !method->role.has_starter;
    if (!has_last_word || (spec.failure.requeue_codes.empty() && spec.report.notify.empty()))
        return method->run();
    return run_and_follow_up(*method, spec, here.environment);
}

}  // namespace rankrun::launcher
