#include "agent/local_job.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <rankrun/placement/error.hpp>

#include "inspect/backtrace.hpp"
#include "io/limits.hpp"
#include "ranks/container.hpp"
#include "ranks/error_file.hpp"
#include "ranks/plan_view.hpp"

namespace rankrun::launcher {
namespace {

// A warning signal that tells the ranks to save must not kill a service, and Slurm may send it to every
// process. A script with a trap is left alone, since a shell cannot trap a signal that it starts out
// ignoring.
std::span<const int> signals_ignored_by(const App& app) {
    if (!app.is_service || app.traits.traps_usr) return {};
    return kWarningSignals;
}

}  // namespace

LocalJob::LocalJob(AgentParts& parts, Launch launch, const std::vector<const placement::RankPlan*>& running)
    : parts_(parts),
      setup_(parts.setup),
      launch_(std::move(launch)),
      node_(node_of_launcher(launch_.layout, setup_.role.launcher)),
      apps_(launch_.job == 0 ? setup_.spec.apps : launch_.spawned.apps),
      commands_(launch_.job == 0 ? setup_.commands : apps_),
      other_ranks_(static_cast<int>(running.size())),
      plan_(launch_.job == 0 ? parts.placer->place(node_, launch_.layout)
                             : parts.placer->place_spawned(node_, running)),
      ended_(plan_.ranks.size()) {
    for (int index = 0; by_tasks() && index < node_.ranks; ++index)
        tasks_.push_back(parts.task_placer->task_of(index));
    const ServedJob served{world_.launch(), world_.node(), apps_};
    if (node_.ranks > 0) {
        require_descriptors(1);  // each rank's PMI socket
        servers_.emplace(parts.loop, setup_.spec.program.pmi_port, served, parts.setup.folders,
                         parts.server_hooks, parts.pmix.disconnects(),
                         [this](ProcId client, int version) { return open_pmix(client, version); });
        nccl_port_.emplace();
        terminal_.reset(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
        const Networks networks = usable_networks();
        for (std::size_t command = 0; command < commands_.size(); ++command) {
            users_.push_back(launch_.job == 0
                                 ? setup_.users[command]
                                 : user_environment(setup_.inherited, apps_[command], /*forks=*/true));
            shared_.push_back(shared_environment(command, networks));
            if (launch_.job == 0) programs_.emplace(command, parts.programs[command]);
        }
    }
    parts.pmix.add({served, plan_, [this](int rank) { servers_->proxy().finalized(rank); }});
    if (world_.node().ranks > 0 && parts.pmix_store == PmixStore::shared)
        open_pmix({launch_.job, node_.first_rank}, 0);
}

std::uint16_t LocalJob::open_pmix(ProcId client, int version) {
    // A rank's connection can arrive after the rank has died. Serving it would recreate the job's folders.
    if (setup_.folders.are_removed()) return 0;
    // Besides its PMI socket, each rank needs two sockets in the PMIx proxy and one in the PMIx server. Check
    // the limit first, because libevent exits if it runs out of descriptors.
    if (!parts_.pmix.serves()) require_descriptors(4);
    return parts_.pmix.open(client, version, parts_.placer->topology());
}

LocalJob::~LocalJob() {
    store_.reset();
    halt();
    servers_.reset();
    parts_.pmix.remove(launch_.job);
}

// The programs are looked up in the background, because their file system may stall.
void LocalJob::get_ready() {
    if (node_.ranks == 0) return;
    struct Found {
        std::map<std::size_t, Program> programs;
        std::string error;
    };
    const auto found = std::make_shared<Found>();
    parts_.loop.in_background(
        [found, apps = apps_, users = users_, node = node_] {
            try {
                for (std::size_t app = app_of(apps, node.first_rank);
                     app <= app_of(apps, node.first_rank + node.ranks - 1); ++app)
                    found->programs.emplace(app, Program::of_app(apps[app], users[app]));
            } catch (const std::runtime_error& error) {
                found->error = error.what();
            }
        },
        [this, found, halted = halted_](bool /*succeeded*/) {
            if (*halted) return;
            programs_ = std::move(found->programs);
            parts_.to_hub(JobReady{launch_.job, found->error});
        });
}

void LocalJob::start() {
    if (node_.ranks == 0) return;
    warn(plan_.warnings);
    if (!plan_.note.empty()) warn({plan_.note});
    const std::vector<std::string>& if_hidden = setup_.role.scheduler.hidden_gpu_warnings;
    if (!if_hidden.empty() && !parts_.placer->sees_other_gpus()) warn(if_hidden);
    if (setup_.spec.verbosity.verbose) show_plan();

    parts_.output.files().open(wanted_files(), [this, halted = halted_] {
        if (*halted) return;
        files_open_ = true;
        queue_ranks(false);
        if (port_open_) queue_ranks(true);
        if (!node_.holds(0) || std::ranges::none_of(apps_, [](const App& app) { return app.awaits_port; }))
            return;
        port_watch_.emplace(parts_.loop, launch_.endpoints.free_port, setup_.spec.timeouts.startup,
                            parts_.ranks, [this] { parts_.to_hub(PortOpen{}); });
    });
}

void LocalJob::show_plan() const {
    std::vector<info::PlannedRank> ranks;
    for (const auto& [rank, plan] : plans(false)) {
        const std::string program = apps_.size() > 1 ? apps_[app_of(apps_, rank)].command.at(0) : "";
        ranks.push_back(info::planned_rank(node_, node_.index_of(rank), *plan, {.program = program}));
    }
    parts_.output.say(info::plan_table(ranks));
}

void LocalJob::queue_ranks(bool awaiting_port) {
    std::vector<int> ranks = node_.all_ranks();
    std::erase_if(ranks, [&](int rank) { return apps_[app_of(apps_, rank)].awaits_port != awaiting_port; });
    queue(ranks);
}

// Queues the ranks to be started. Under --wrap or --expand a rank may have its own command. That is looked up
// first, in the background, because its file system may stall.
void LocalJob::queue(const std::vector<int>& ranks) {
    std::map<int, std::pair<App, std::size_t>> wanted;  // by rank: its own command, and command_of(rank)
    for (const int rank : ranks) {
        const RankArguments arguments = arguments_of(rank);
        if (!arguments.has_own_command()) continue;
        const std::size_t command = command_of(rank);
        warn(arguments.warnings(commands_[command]));
        wanted[rank] = {arguments.own_app(commands_[command], programs_.at(command)), command};
    }
    const auto found = std::make_shared<std::map<int, Program>>();
    const auto queue_all = [this, ranks, found] {
        for (auto& [rank, program] : *found) own_programs_.insert_or_assign(rank, std::move(program));
        for (const int rank : ranks) parts_.starter.queue({launch_.job, rank});
    };
    if (wanted.empty()) return queue_all();
    parts_.loop.in_background(
        [found, wanted = std::move(wanted), users = users_] {
            for (const auto& [rank, own] : wanted)
                found->emplace(rank, Program::of_app(own.first, users[own.second]));
        },
        [queue_all, halted = halted_](bool succeeded) {
            if (succeeded && !*halted) queue_all();
        });
}

void LocalJob::on_port_open() {
    port_open_ = true;
    if (files_open_ && !*halted_) queue_ranks(true);
}

void LocalJob::keep_warm(const std::string& log) {
    WarmPool* const pool = parts_.starter.warm_pool();
    if (node_.ranks > 0 || by_tasks() || pool == nullptr) return;
    const NodeAssignment& node = launch_.layout.nodes.at(0);
    placement::Plan plan;
    try {
        plan = parts_.placer->place(node, launch_.layout);
    } catch (const placement::PlacementError&) {
        return;
    }
    const World world(apps_, launch_, node);
    for (int index = 0; index < node.ranks && app_of(apps_, node.rank_at(index)) == 0; ++index) {
        const RankArguments arguments{setup_.spec.program, world.launch(), world.node(), node.rank_at(index),
                                      plan.ranks.at(index)};
        Variables variables = rank_variables(arguments, setup_.spec.variables, apps_, setup_.users[0]);
        add_forked_variables(variables, arguments, setup_.role.scheduler, {}, parts_.programs[0].folder(),
                             "");
        os::Environment environment = combine(setup_.users[0], variables, arguments, apps_[0]);
        if (setup_.spec.variables.backtraces) preload_crash_handler(environment);
        pool->expect(arguments.local_rank(),
                     {parts_.programs[0],
                      environment,
                      arguments.plan,
                      {.kept = setup_.named_descriptors, .open_files = parts_.open_files}},
                     log);
    }
}

void LocalJob::halt() {
    *halted_ = true;
    port_watch_.reset();
    if (store_) store_->expect_end();
    close_store_if_unused();
}

// Ranks that are being stopped may still need the store to save.
void LocalJob::close_store_if_unused() {
    const auto runs = [this](int rank) {
        return !ended_[index_of(rank)] && parts_.ranks.pid_of({0, rank}) != 0;
    };
    if (store_ && *halted_ && std::ranges::none_of(node_.all_ranks(), runs)) store_.reset();
}

// The first attempt replaces the output files of an earlier run. Later attempts and requeued jobs append to
// them.
RankFiles::Wanted LocalJob::wanted_files() const {
    const bool requeued = setup_.role.scheduler.requeues > 0,
               begins = launch_.attempt == 0 && !launch_.replaces && !requeued;
    RankFiles::Wanted wanted{
        .job = launch_.job, .job_id = launch_.job_id, .replaces = begins || (launch_.job > 0 && !requeued)};
    for (const int rank : node_.all_ranks()) {
        for (Route& route : routes_of(setup_.spec.output, arguments_of(rank))) {
            if (!route.file.empty()) wanted.paths.push_back(std::move(route.file));
            if (!route.filtered_file.empty() && std::ranges::count(wanted.paths, route.filtered_file) == 0)
                wanted.paths.push_back(std::move(route.filtered_file));
        }
    }
    // Only node 0 removes the stale files of spawned jobs. By the time that another node did so, this run's
    // ranks could already have spawned.
    if (begins && launch_.job == 0 && node_.first_local == 0 && !setup_.spec.output.folder.empty()) {
        wanted.before = [folder = output_folder(setup_.spec.output, arguments_of(node_.first_rank)),
                         ranks = launch_.layout.ranks, id = launch_.job_id,
                         first = node_.launcher == 0] { remove_stale_rank_files(folder, id, ranks, first); };
    }
    return wanted;
}

// The plan is updated at once, so that two ranks which fail together do not reserve the same spare GPU.
void LocalJob::reserve_gpu(RankEnded& failed) {
    if (!launch_.respawns || *halted_) return;
    try {
        plan_ = parts_.placer->place_again(plan_, node_.index_of(failed.rank));
    } catch (const placement::PlacementError&) {
        failed.lacks_gpu = true;
    }
}

void LocalJob::respawn(int rank) {
    if (*halted_) return;
    plan_ = parts_.placer->place_again(plan_, node_.index_of(rank));
    ended_.at(index_of(rank)) = false;
    respawned_.insert(rank);
    queue({rank});
}

const Program& LocalJob::program_of(int rank) const {
    return arguments_of(rank).has_own_command() ? own_programs_.at(rank) : programs_.at(command_of(rank));
}

RankStarter::RankSetup LocalJob::setup_for(int rank) {
    const Program& program = program_of(rank);
    const std::size_t command = command_of(rank);
    const App& app = commands_[command];
    const RankArguments arguments = arguments_of(rank);
    auto [pmi_address, pmi] =
        world_.holds(rank) ? servers_->pmi().open(rank) : std::pair<PmiAddress, os::UniqueFd>();
    Variables variables = rank_variables(arguments, setup_.spec.variables, apps_, users_[command]);
    add_forked_variables(variables, arguments, setup_.role.scheduler, pmi_address, program.folder(),
                         error_file(rank));
    if (launch_.job == 0 &&
        (rank == node_.first_rank || command != command_of(node_.rank_at(node_.index_of(rank) - 1))))
        warn(ineffective_settings(app, setup_.inherited, variables));

    const bool debugged = is_debugged(rank);
    if (debugged && !parts_.debugger) parts_.debugger.emplace(program, users_[command]);
    const bool alone = launch_.job == 0 && (launch_.layout.ranks == 1 || setup_.spec.failure.independent);
    auto [out, err] =
        parts_.output.open({launch_.job, rank}, routes_for(rank), alone, by_tasks() ? command : 0);
    int input = parts_.input.fd(launch_.job == 0 ? rank : kEveryRank);
    if (debugged) parts_.debugger->type_from(std::exchange(input, out.get()));
    // Ranks that do not read the terminal are detached from it, so that a read fails instead of silently
    // stopping them.
    const bool reads_terminal = input == STDIN_FILENO && ::tcgetpgrp(STDIN_FILENO) > 0;

    os::Environment environment = combine(shared_[command], variables, arguments, app);
    if (by_tasks()) apply_settings(setup_.tasks[command].hello.overrides, environment);
    if (!world_.holds(rank)) set_apart(environment);
    // A service goes on beating while the job hangs.
    if (app.is_service) environment.set("RANKRUN_HEARTBEAT", "/dev/null");
    if (rank == 0 && !store_ && has_store_apart(setup_.spec.variables, launch_))
        store_.emplace(parts_.loop, setup_.spec.variables.store_python, environment,
                       parts_.starter.warm_pool());
    pass_into_container(environment, app.traits, users_[command], variables, setup_.role.scheduler,
                        parts_.setup.folders.private_folder(), setup_.folders.shared_memory_folder());

    return {.program = debugged ? parts_.debugger->program() : program,
            .environment = std::move(environment),
            .plan = arguments.plan,
            .request = {.standard = {input, out.get(),
                                     debugged || setup_.spec.output.merges_stderr ? out.get() : err.get()},
                        .extra = pmi.get(),
                        .kept = setup_.named_descriptors,
                        .group = reads_terminal ? parts_.front.front_group() : 0,
                        .leave_terminal = reads_terminal ? -1 : terminal_.get(),
                        .takes_terminal = debugged,
                        .open_files = parts_.open_files,
                        // Otherwise Open MPI's next TCP message to a dead rank could kill the sender.
                        .keeps_sigpipe_ignored = launch_.goes_on,
                        .ignored = signals_ignored_by(app)},
            .owned = {std::move(out), std::move(err), std::move(pmi)},
            .recovers = launch_.recovers || launch_.goes_on,
            .is_service = app.is_service};
}

bool LocalJob::start_in_task(int rank, const RankStarter::RankSetup& setup) {
    if (!by_tasks()) return false;
    parts_.tasks->start(command_of(rank), rank, setup,
                        {.attempt = launch_.attempt,
                         .private_folder = parts_.setup.folders.private_folder(),
                         .shared_memory_folder = setup_.folders.shared_memory_folder()});
    return true;
}

std::array<Route, 2> LocalJob::routes_for(int rank) const {
    std::array<Route, 2> routes = routes_of(setup_.spec.output, arguments_of(rank));
    if (const int requeues = setup_.role.scheduler.requeues; requeues > 0 && launch_.attempt == 0)
        routes[0].mark = routes[1].mark = fmt::format("requeue {}", requeues);
    if (respawned_.contains(rank) || launch_.replaces) routes[0].mark = routes[1].mark = "respawned";
    if (is_debugged(rank))
        routes[0] = {.tag = "", .file = routes[0].file, .terminal = parts_.debugger->terminal()};
    return routes;
}

void LocalJob::on_running(int rank, pid_t pid) {
    const placement::RankPlan& plan = plan_.ranks.at(index_of(rank));
    RankStarted started{launch_.job, rank, pid, gpu_text(plan), plan.cpus.text(), plan.numa.ids(), plan.nics};
    for (const placement::PlannedGpu& gpu : plan.gpus) {
        if (!gpu.uuid.empty()) started.gpu_uuids.push_back(gpu.uuid);
    }
    parts_.to_hub(std::move(started));
    if (setup_.spec.layout.mapping.reports) {
        parts_.output.say(fmt::format("{} on {} is {}", rank_name({launch_.job, rank}), node_.host,
                                      plan.bind_cpus ? "bound to CPUs " + plan.cpus.text() : "not bound"));
    }
    if (setup_.spec.verbosity.verbose)
        parts_.output.say(
            fmt::format("started {} on {} as pid {}", rank_name({launch_.job, rank}), node_.host, pid));
}

void LocalJob::retire(RankEnded& ended) {
    parts_.starter.confirm_dead(ended.id());
    if (world_.holds(ended.rank)) servers_->retire(ended);
    ended_.at(index_of(ended.rank)) = true;
    close_store_if_unused();
    ended.host = node_.host;
    ended.gpus = gpu_text(plan_.ranks.at(index_of(ended.rank)));
    if (ended.rank == 0 && ended.exit_code == 0 && port_watch_ && port_watch_->waits())
        parts_.to_hub(StopRequest{
            kExitError,
            "rank 0 ended without listening on {port}, which --wait-for-port holds the others back for",
            SIGTERM});
    if (ended.exit_code == 0) return;
    const auto named = users_[command_of(ended.rank)].get(kErrorFileVariable);
    if (!named) take_error_file(error_file(ended.rank), ended);
    ended.ordinal_hint = ordinal_hint(ended.rank);
}

std::string LocalJob::ordinal_hint(int rank) const {
    if (!setup_.role.scheduler.hidden_gpu_warnings.empty())
        return "--gpus-per-task and --gpu-bind hide the other tasks' GPUs, which NCCL and programs that "
               "select device "
               "LOCAL_RANK need; ask Slurm for --gpus-per-node instead";
    if (setup_.spec.placement.shows_all_gpus(commands_[command_of(rank)]))
        return "the rank sees all GPUs that the job has on its node, so the program asks for a device beyond "
               "those";
    return "the rank sees only its own GPU, as device 0; a program that selects device LOCAL_RANK needs "
           "--gpu-visibility all";
}

std::map<int, const placement::RankPlan*> LocalJob::plans(bool only_running) const {
    std::map<int, const placement::RankPlan*> plans;
    for (const int rank : node_.all_ranks()) {
        if (!only_running || !ended_[index_of(rank)]) plans[rank] = &plan_.ranks[index_of(rank)];
    }
    return plans;
}

void LocalJob::list_ranks(std::vector<LocalRank>& ranks) const {
    for (const auto& [rank, plan] : plans(false)) {
        const ProcId id{launch_.job, rank};
        LocalRank& local =
            ranks.emplace_back(LocalRank{.view = {.id = id,
                                                  .host = node_.host,
                                                  .pid = parts_.ranks.pid_of(id),
                                                  .state = ended_[index_of(rank)] ? "ended" : "starting",
                                                  .gpus = gpu_text(*plan)},
                                         .fence = world_.holds(rank) ? servers_->fence_of(rank) : ""});
        if (launch_.job == 0) local.guess = parts_.placer->guess_for(node_.index_of(rank));
        local.own_gpus = gpu_numbers(*plan);
        local.gpus = by_tasks() ? parts_.task_placer->visible_gpus_of(node_.index_of(rank)) : local.own_gpus;
    }
}

Networks LocalJob::usable_networks() const {
    if (launch_.networks.samples.empty()) return {};
    Networks networks = judge_networks(own_interfaces(), launch_.networks, launch_.endpoints.master_host);
    for (const UnusableInterface& each : networks.unusable) {
        if (setup_.spec.verbosity.verbose)
            parts_.output.say(fmt::format("on {}, ranks are kept off {}", node_.host, unusable_text(each)));
    }
    return networks;
}

os::Environment LocalJob::shared_environment(std::size_t command, const Networks& networks) {
    const App& app = commands_[command];
    ServerAddresses addresses = servers_->addresses(parts_.pmix_store);
    std::string& shm_folder = addresses.shared_memory_folder;
    // An mpirun would pass the folder's name on to other hosts, where it does not exist.
    if (app.traits.runs_mpirun || !setup_.may_share_memory) shm_folder.clear();
    if (app.traits.hides_shm) shm_folder = shm_folder_inside(shm_folder);
    // Any other command may start a container, in which UCX would not find the folder.
    addresses.serves_ucx =
        std::ranges::all_of(setup_.commands, [](const App& each) { return each.traits.is_native; });
    Variables shared = server_variables(addresses);
    add_network_variables(shared, networks, nccl_port_->number(), users_[command]);
    os::Environment environment = combine(users_[command], shared);
    if (setup_.spec.variables.backtraces) preload_crash_handler(environment);
    const int first = by_tasks() ? 0 : first_rank_of(apps_, command);
    if (const auto& describe = setup_.role.scheduler.describe_node;
        describe && world_.node_for(first).ranks > 0)
        describe(environment, world_.launch_for(first).layout, world_.node_for(first), app,
                 parts_.placer->asked_cpus(node_));
    return environment;
}

std::string LocalJob::error_file(int rank) const {
    return fmt::format("{}/error-{}-{}-{}.json", parts_.setup.folders.private_folder(), launch_.attempt,
                       launch_.job, rank);
}

void LocalJob::require_descriptors(int sockets_per_rank) const {
    constexpr int kOwn = 48, kOfTask = 4;
    const int links = node_.launcher == 0 || setup_.spec.node_rules.failover ? 2 * setup_.role.launchers : 2,
              ranks = node_.ranks + other_ranks_;
    const long long per_rank =
        parts_.output.descriptors_per_rank() + sockets_per_rank + (by_tasks() ? kOfTask : 0);
    require_open_files(per_rank * ranks + links + kOwn, ranks);
}

void LocalJob::warn(const std::vector<std::string>& warnings) const {
    for (const std::string& text : warnings) parts_.to_hub(Notice{text});
}

}  // namespace rankrun::launcher
