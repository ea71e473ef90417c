#include "agent/attempt.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "context/network_settings.hpp"
#include "context/slurm_variables.hpp"
#include "exit_codes.hpp"
#include "info/plan_view.hpp"
#include "slurm/step.hpp"
#include "supervision/limits.hpp"

namespace rankrun::launcher {

Attempt::Attempt(Workshop workshop, Launch launch, Seat seat)
    : shop_(std::move(workshop)),
      launch_(std::move(launch)),
      seat_(std::move(seat)),
      plan_(shop_.placer.place(seat_)),
      control_(shop_.loop,
               fmt::format("{}/control-{}", shop_.setup.folders.private_folder(), launch_.attempt), launch_,
               seat_, shop_.hangs, shop_.hooks),
      pmi1_(shop_.loop, launch_, seat_, shop_.hooks),
      gate_(shop_.loop, launch_, seat_, shop_.hooks,
            [this] {
                pmix();
                return pmix_port_;
            }),
      terminal_(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
      starter_(shop_.loop, [this] { start_some(); }) {
    require_descriptors(1);  // PMI-1

    shared_ = shared_environment();
    if (launch_.attempt == 0 && seat_.first_local == 0)
        shop_.output.remove_stale_copies(launch_.layout.ranks);
    warn(plan_.warnings);
    if (shop_.setup.context.mode == Mode::hybrid && !shop_.placer.sees_other_gpus())
        warn(hidden_gpu_warning(shop_.setup.inherited));
    if (shop_.setup.options.verbose) {
        shop_.output.say(info::plan_table(plan_, {seat_.first_rank, seat_.node_rank, seat_.first_local}));
    }
    for (int index = 0; index < seat_.ranks; ++index) waiting_.push_back(index);
    starter_.start({});
}

os::Environment Attempt::shared_environment() {
    const Setup& setup = shop_.setup;
    Assignment servers;
    gate_.describe(servers.identity);
    servers.identity.set("PMI_FD", kExtraDescriptor);
    servers.identity.set("RANKRUN_CONTROL", control_.path());
    // Open MPI leaves these files behind when a job is cut short, so they go where rankrun can remove them.
    if (const std::string& folder = shop_.setup.folders.shared_memory_folder(); !folder.empty()) {
        for (const char* const part : {"btl_vader", "btl_sm", "osc_sm", "osc_rdma"}) {
            servers.defaults.set(fmt::format("OMPI_MCA_{}_backing_directory", part), folder);
        }
    }
    if (launch_.layout.hosts > 1) {
        const Networks networks = judge_networks(own_interfaces(), launch_.networks, launch_.master_host);
        keep_off_dead_ends(servers.defaults, networks, setup.user);
        for (const DeadEnd& each : setup.options.verbose ? networks.dead_ends : std::vector<DeadEnd>())
            shop_.output.say(fmt::format("on {}, ranks are kept off {}", seat_.host, dead_end_text(each)));
    }
    os::Environment shared = combine(setup.user, servers);
    describe_ranks_to_slurm_programs(shared, launch_.layout, seat_, shop_.placer.asked_cpus(seat_));
    for (const Setting& setting : setup.options.settings) {
        if (setting.name.starts_with("SLURM_") && setting.value) shared.set(setting.name, *setting.value);
    }
    return shared;
}

void Attempt::respawn(int rank) {
    if (halted_) return;
    plan_ = shop_.placer.place_again(plan_, rank - seat_.first_rank);
    warn(plan_.warnings);
    waiting_.push_back(rank - seat_.first_rank);
    starter_.start({});
}

void Attempt::halt() {
    halted_ = true;
    waiting_.clear();
}

void Attempt::retire(RankEnded& ended) {
    const Progress pmix = gate_.retire(ended.rank);
    const Progress pmi1 = pmi1_.retire(ended.rank);
    control_.retire(ended.rank);
    ended.host = seat_.host;
    ended.gpus = gpu_text(plan_of(ended.rank));
    ended.pmix_fences = pmix.fences;
    ended.pmi1_fences = pmi1.fences;
    ended.unfinalized = pmix.unfinalized || pmi1.unfinalized;
}

std::set<int> Attempt::users_of(int gpu) {
    std::set<int> users;
    for (int rank = seat_.first_rank; seat_.holds(rank); ++rank) {
        for (const placement::PlannedGpu& planned : plan_of(rank).gpus) {
            if (planned.index == gpu) users.insert(rank);
        }
    }
    return users;
}

void Attempt::complete(const Fence& fence) {
    fence.protocol == Protocol::pmi1 ? pmi1_.complete(fence) : pmix().complete(fence);
}

PmixServer& Attempt::pmix() {
    if (pmix_port_ != 0) return *shop_.pmix;
    JobFolders& folders = shop_.setup.folders;
    if (!shop_.pmix) {
        require_descriptors(4);  // and the gate's two sockets and the server's; libevent exits if it runs out
        if (!folders.shared_memory_folder().empty()) make_folders(folders.shared_memory_folder(), 0700);
        shop_.pmix.emplace(shop_.loop, seat_, folders.private_folder(), shop_.placer.topology(), shop_.hooks);
    }
    pmix_port_ = shop_.pmix->serve(launch_, seat_);
    return *shop_.pmix;
}

// A batch at a time, so that signals, output and failures are seen to while a large job starts.
void Attempt::start_some() {
    constexpr std::size_t kBatch = 32;
    std::list<Start> batch;
    for (; batch.size() < kBatch && !waiting_.empty(); waiting_.pop_front()) {
        Start& start = batch.emplace_back();
        start.rank = seat_.first_rank + waiting_.front();
        begin(start);
    }
    for (Start& start : batch) enlist(start);
    if (!waiting_.empty()) starter_.start({});
}

void Attempt::begin(Start& start) {
    const int rank = start.rank;
    const auto output = shop_.output.open(rank, launch_.layout.ranks == 1);
    const os::UniqueFd pmi = pmi1_.open(rank);
    start.binding = placement::Binding(plan_of(rank));
    // The others give the terminal up: reading from it would stop them, unseen, where now it fails.
    start.reads_terminal = shop_.input.fd(rank) == STDIN_FILENO && ::tcgetpgrp(STDIN_FILENO) > 0;
    start.spawn.emplace(shop_.program, environment_for(rank - seat_.first_rank),
                        SpawnRequest{.standard = {shop_.input.fd(rank), output[0].get(), output[1].get()},
                                     .extra = pmi.get(),
                                     .kept = shop_.setup.named_descriptors,
                                     .group = start.reads_terminal ? shop_.foreground_group : 0,
                                     .leave_terminal = start.reads_terminal ? -1 : terminal_.get(),
                                     .open_files = shop_.open_files,
                                     .before_exec = [&start, strict = shop_.setup.options.bind_strict] {
                                         start.bound = start.binding.apply();
                                         return start.bound.ok() || !strict;
                                     }});
}

void Attempt::enlist(Start& start) {
    const Options& options = shop_.setup.options;
    const pid_t pid = start.spawn->finish();
    const std::string refusal = judge_binding(start.binding, start.bound, start.rank, options);
    if (!refusal.empty() && !std::exchange(warned_of_binding_, true)) warn({refusal});
    shop_.ranks.add(start.rank, pid, start.reads_terminal, launch_.recovers);
    shop_.hooks.to_hub(RankStarted{start.rank, pid, gpu_text(plan_of(start.rank))});
    if (options.verbose)
        shop_.output.say(fmt::format("started rank {} on {} as pid {}", start.rank, seat_.host, pid));
}

void Attempt::require_descriptors(int sockets_per_rank) const {
    constexpr int kOwn = 48;
    const int links = seat_.launcher == 0 ? shop_.setup.context.launchers : 1;
    const long long per_rank = shop_.output.descriptors_per_rank() + sockets_per_rank;
    require_open_files(per_rank * seat_.ranks + links + kOwn, seat_.ranks);
}

void Attempt::warn(const std::vector<std::string>& warnings) const {
    for (const std::string& text : warnings) shop_.hooks.to_hub(Notice{text});
}

os::Environment Attempt::environment_for(int index) {
    const Setup& setup = shop_.setup;
    const placement::RankPlan& plan = plan_of(seat_.first_rank + index);
    Assignment assignment = assign_rank(launch_, seat_, index, plan);
    assign_forked(assignment, launch_, plan, setup.user);
    if (index == 0) warn(ineffective_settings(setup.options, setup.inherited, assignment));
    return combine(shared_, assignment);
}

}  // namespace rankrun::launcher
