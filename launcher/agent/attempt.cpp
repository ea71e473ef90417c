#include "agent/attempt.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "io/limits.hpp"
#include "ranks/network_settings.hpp"
#include "ranks/plan_view.hpp"

namespace rankrun::launcher {

Attempt::Attempt(AgentParts& parts, Launch launch, Seat seat)
    : parts_(parts),
      setup_(parts.setup),
      launch_(std::move(launch)),
      seat_(std::move(seat)),
      plan_(parts.placer->place(seat_)),
      servers_(parts.loop, launch_, seat_, parts.setup.folders, parts.hangs, hooks(),
               [this]() -> PmixServer& { return pmix_server(); }),
      terminal_(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    require_descriptors(1);  // PMI-1
    for (std::size_t app = 0; app < setup_.users.size(); ++app) shared_.push_back(shared_environment(app));
    warn(plan_.warnings);
    if (!setup_.hooks.hidden_gpu_warnings.empty() && !parts.placer->sees_other_gpus())
        warn(setup_.hooks.hidden_gpu_warnings);
    if (setup_.spec.verbose)
        parts.output.say(info::plan_table(plan_, {seat_.first_rank, seat_.node_rank, seat_.first_local}));

    parts.output.files().open(seat_, launch_.layout.ranks, launch_.attempt == 0, [this, halted = halted_] {
        if (*halted) return;
        for (int rank = seat_.first_rank; seat_.holds(rank); ++rank)
            parts_.starter.queue({launch_.job, rank});
    });
}

Starter::Recipe Attempt::recipe_for(int rank) {
    const std::size_t app = setup_.spec.app_of(rank);
    const placement::RankPlan& plan = plan_of(rank);
    Assignment assignment = assign_rank(launch_, seat_, rank - seat_.first_rank, plan);
    assign_forked(assignment, launch_, plan, setup_.users[app]);
    if (rank == seat_.first_rank || app != setup_.spec.app_of(rank - 1))
        warn(ineffective_settings(setup_.spec.apps[app], setup_.inherited, assignment));

    auto [out, err] = parts_.output.open({launch_.job, rank}, launch_.layout.ranks == 1);
    os::UniqueFd pmi = servers_.open_pmi(rank);
    // The others give the terminal up: reading from it would stop them, unseen, where now it fails.
    const bool reads_terminal = parts_.input.fd(rank) == STDIN_FILENO && ::tcgetpgrp(STDIN_FILENO) > 0;
    return {.program = parts_.programs[app],
            .environment = combine(shared_[app], assignment),
            .binding = placement::Binding(plan),
            .request = {.standard = {parts_.input.fd(rank), out.get(), err.get()},
                        .extra = pmi.get(),
                        .kept = setup_.named_descriptors,
                        .group = reads_terminal ? parts_.front.front_group() : 0,
                        .leave_terminal = reads_terminal ? -1 : terminal_.get(),
                        .open_files = parts_.open_files},
            .owned = {std::move(out), std::move(err), std::move(pmi)},
            .recovers = launch_.recovers};
}

void Attempt::on_running(int rank, pid_t pid) {
    parts_.to_hub(RankStarted{launch_.job, rank, pid, gpu_text(plan_of(rank))});
    if (setup_.spec.verbose)
        parts_.output.say(fmt::format("started rank {} on {} as pid {}", rank, seat_.host, pid));
}

void Attempt::respawn(int rank) {
    if (*halted_) return;
    plan_ = parts_.placer->place_again(plan_, rank - seat_.first_rank);
    warn(plan_.warnings);
    parts_.starter.queue({launch_.job, rank});
}

void Attempt::halt() {
    *halted_ = true;
    parts_.starter.clear_queue();
}

void Attempt::retire(RankEnded& ended) {
    parts_.starter.settle_dead(ended.id());
    servers_.retire(ended);
    ended.host = seat_.host;
    ended.gpus = gpu_text(plan_of(ended.rank));
}

std::set<ProcId> Attempt::users_of(int gpu) {
    std::set<ProcId> users;
    for (int rank = seat_.first_rank; seat_.holds(rank); ++rank) {
        for (const placement::PlannedGpu& planned : plan_of(rank).gpus) {
            if (planned.index == gpu) users.insert({launch_.job, rank});
        }
    }
    return users;
}

// They hold nothing of this attempt, since the PMIx server keeps them.
ServerHooks Attempt::hooks() const {
    return {parts_.to_hub,
            [&ranks = parts_.ranks, job = launch_.job](int rank, Reason reason, int code,
                                                       const std::string& what) {
                ranks.fail_rank({job, rank}, reason, code, what);
            },
            [&output = parts_.output, job = launch_.job](int rank, int stream, std::string text) {
                return output.print({job, rank}, stream, std::move(text));
            }};
}

PmixServer& Attempt::pmix_server() {
    if (parts_.pmix) return *parts_.pmix;
    require_descriptors(4);  // and the gate's two sockets and the server's; libevent exits if it runs out
    return parts_.pmix.emplace(parts_.loop, seat_, parts_.setup.folders.private_folder(),
                               parts_.placer->topology(), hooks());
}

os::Environment Attempt::shared_environment(std::size_t app) {
    Assignment shared = servers_.addresses();
    if (launch_.layout.hosts > 1) {
        const Networks networks =
            judge_networks(own_interfaces(), launch_.networks, launch_.rendezvous.master_host);
        keep_off_dead_ends(shared.defaults, networks, setup_.users[app]);
        for (const DeadEnd& each :
             setup_.spec.verbose&& app == 0 ? networks.dead_ends : std::vector<DeadEnd>())
            parts_.output.say(fmt::format("on {}, ranks are kept off {}", seat_.host, dead_end_text(each)));
    }
    os::Environment environment = combine(setup_.users[app], shared);
    setup_.hooks.describe_ranks(environment, launch_.layout, seat_, parts_.placer->asked_cpus(seat_));
    for (const Setting& setting : setup_.spec.apps[app].settings) {
        if (setting.name.starts_with("SLURM_") && setting.value)
            environment.set(setting.name, *setting.value);
    }
    return environment;
}

void Attempt::require_descriptors(int sockets_per_rank) const {
    constexpr int kOwn = 48;
    const int links = seat_.launcher == 0 ? setup_.role.launchers : 1;
    const long long per_rank = parts_.output.descriptors_per_rank() + sockets_per_rank;
    require_open_files(per_rank * seat_.ranks + links + kOwn, seat_.ranks);
}

void Attempt::warn(const std::vector<std::string>& warnings) const {
    for (const std::string& text : warnings) parts_.to_hub(Notice{text});
}

}  // namespace rankrun::launcher
