// The last step from a command line to a JobSpec. It fills in whatever depends on both the options and the
// environment.
#include <fmt/core.h>
#include <set>

#include "cli/command_traits.hpp"
#include "cli/options.hpp"
#include "job/values.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/sockets.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/program.hpp"
#include "start/slurm/lists.hpp"
#include "start/slurm/surroundings.hpp"

namespace rankrun::launcher {
namespace {

std::vector<Host> slots_of_allocation(const os::Environment& environment) {
    const std::vector<std::string> names = expand_hosts(environment.text("SLURM_JOB_NODELIST"));
    std::vector<int> tasks = expand_counts(environment.text("SLURM_TASKS_PER_NODE"));
    // Inside a step, SLURM_TASKS_PER_NODE describes the step instead of the allocation.
    if (tasks.size() != names.size()) tasks = expand_counts(environment.text("SLURM_JOB_CPUS_PER_NODE"));
    tasks.resize(names.size(), 1);
    std::vector<Host> hosts;
    for (std::size_t i = 0; i < names.size(); ++i) hosts.push_back({names[i], tasks[i]});
    return hosts;
}

// The user may not know that a site's default takes nodes from the job.
void mention_excluded_by_default(JobSpec& spec, const os::Environment& environment) {
    const std::vector<std::string>& excluded = spec.start.excluded_by_default;
    if (excluded.empty()) return;
    std::vector<std::string> names;
    for (const Host& host : distinct_hosts(spec.apps, spec.layout.hosts)) names.push_back(host.name);
    if (names.empty()) names = expand_hosts(environment.text("SLURM_JOB_NODELIST"));
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(excluded, name) == 0; });
    if (!names.empty())
        spec.start.notices.push_back(
            fmt::format("the job does not use {}; {} has --exclude", os::join(names, ","), kOptionsVariable));
}

// A service such as a monitor never joins the other ranks, who would wait for it without a word.
void mention_outside_service(JobSpec& spec) {
    const auto may_join = [](const App& app) {
        return app.traits.is_native || app.traits.imports_mpi4py || !app.traits.pytorch_reason.empty();
    };
    const auto last_client = std::find_if(spec.apps.rbegin(), spec.apps.rend(),
                                          [&](const App& app) { return !app.is_service && may_join(app); });
    const auto service = std::find_if(last_client, spec.apps.rend(),
                                      [&](const App& app) { return app.is_service && !may_join(app); });
    if (service == spec.apps.rend()) return;
    spec.start.notices.push_back(
        fmt::format("the service {} counts in WORLD_SIZE and MPI_COMM_WORLD, so ranks that use those wait "
                    "for it; if it does not join them, list it after the other programs",
                    service->command.at(0)));
}

// Gives this host the same name in all host lists, and applies --exclude and -N.
void resolve_hosts(JobSpec& spec, const os::Environment& environment) {
    const bool by_hand = spec.rendezvous.node_rank || spec.is_open();
    const bool in_slurm = !by_hand && why_not_slurm(spec.rendezvous, spec.placement, environment).empty();
    const bool all_list = std::ranges::none_of(spec.apps, [](const App& app) { return app.hosts.empty(); });
    if (spec.layout.by_slots && in_slurm && spec.layout.hosts.empty() && !all_list)
        spec.layout.hosts = slots_of_allocation(environment);
    if (all_list) spec.layout.hosts = distinct_hosts(spec.apps, spec.layout.hosts);
    if (distinct_hosts(spec.apps, spec.layout.hosts).empty()) return;
    if (spec.layout.hosts.empty()) spec.layout.hosts = {{"localhost"}};  // for the apps that name no hosts

    std::string own = in_slurm ? environment.get("SLURMD_NODENAME").value_or(host_name()) : "";
    const auto settle = [&](std::vector<Host>& hosts) {
        if (hosts.empty()) return;
        std::erase_if(
            hosts, [&](const Host& host) { return std::ranges::count(spec.start.excluded, host.name) > 0; });
        if (hosts.empty()) throw Error("--exclude leaves none of the listed hosts");
        for (Host& host : hosts) {
            if (!is_this_host(host.name)) continue;
            if (own.empty()) own = host.name;
            host.name = own;
        }
    };
    settle(spec.layout.hosts);
    for (App& app : spec.apps) settle(app.hosts);

    const std::vector<Host> distinct = distinct_hosts(spec.apps, spec.layout.hosts);
    if (!spec.node_rules.most) return;
    if (*spec.node_rules.most > std::ssize(distinct))
        throw Error(fmt::format("-N {} was given, but the list has {}", *spec.node_rules.most,
                                counted(std::ssize(distinct), "host")));
    std::set<std::string> kept;
    for (int i = 0; i < *spec.node_rules.most; ++i) kept.insert(distinct[static_cast<std::size_t>(i)].name);
    std::erase_if(spec.layout.hosts, [&](const Host& host) { return !kept.contains(host.name); });
}

// Returns the address of the launchers' rendezvous, or "" if they do not meet at an address.
std::string rendezvous_address(const JobSpec& spec, const os::Environment& environment) {
    const RendezvousOptions& options = spec.rendezvous;
    if (!options.endpoint.empty()) return options.endpoint;
    if (!options.address.empty()) return options.address;
    const bool has_folder =
        !options.folder.empty() || environment.has("RANKRUN_COORD_DIR") || options.backend == "file";
    return options.backend == "env" || ((options.node_rank || spec.is_open()) && !has_folder)
               ? environment.text("RANKRUN_ADDR")
               : "";
}

// Keeps rankrun from picking a port that the user has named for something else.
void resolve_named_ports(JobSpec& spec, const os::Environment& environment) {
    PortRange& range = spec.rendezvous.port_range;
    if (range.empty()) return;
    std::vector<Setting> settings = spec.variables.fixed;
    for (const App& app : spec.apps)
        settings.insert(settings.end(), app.settings.begin(), app.settings.end());
    for (const Setting& setting : settings) {
        if (setting.name != "MASTER_PORT") continue;
        const auto port = os::parse_integer(setting.value.value_or(environment.text(setting.name)));
        range.named.push_back(static_cast<std::uint16_t>(port.value_or(0)));
    }

    const std::string address = rendezvous_address(spec, environment);
    if (address.empty()) return;
    const os::Endpoint endpoint = os::Endpoint::parse(address);
    range.named.push_back(endpoint.port);
    if (range.contains(endpoint.port) || endpoint.host == "localhost" || os::is_loopback(endpoint.host))
        return;
    throw Error(fmt::format("the launchers are to meet at {}, which is outside {}; name a port in that range",
                            address, range.option()));
}

// A launcher such as torchrun uses all of a node's GPUs by itself, so it runs once on each node.
void resolve_inner_launcher(JobSpec& spec) {
    const LayoutOptions& layout = spec.layout;
    const bool is_sized =
        spec.placement.gpus_per_rank || layout.rank_per_gpu || layout.ranks > 1 || layout.total;
    if (spec.apps.size() != 1 || !spec.apps[0].traits.runs_pytorch_launcher || is_sized ||
        spec.placement.leaves_gpus_visible)
        return;
    spec.placement.all_gpus_per_rank = true;
    if (layout.ranks) return;
    spec.start.notices.push_back(
        spec.apps[0].traits.pytorch_reason +
        ", so it starts once on each node, with all of the node's GPUs; -n gpu starts it once for each GPU");
}

// srun looks for a program in the working folder too, so the line that a task was given may rely on that.
void find_as_srun_would(App& app, const os::Environment& environment) {
    if (app.command.empty() || app.command[0].find('/') != std::string::npos || !in_step(environment)) return;
    if (!is_on_path(app.command[0], environment) && is_on_path(app.command[0], {{"PATH", "."}}))
        app.command[0].insert(0, "./");
}

}  // namespace

JobSpec resolve(const JobSpec& given, const os::Environment& environment) {
    JobSpec spec = given;
    constexpr const char* kLinkTimeout = "RANKRUN_LINK_TIMEOUT";
    if (!spec.timeouts.link && !environment.text(kLinkTimeout).empty())
        spec.timeouts.link = parse_deadline(kLinkTimeout, environment.text(kLinkTimeout));
    // Like Open MPI's mpirun, the drop-in ignores Slurm in a container that lacks srun.
    if (spec.start.overlaps_steps && spec.rendezvous.backend == "auto" &&
        environment.has("SLURMD_NODENAME") && !is_on_path("srun", environment))
        spec.rendezvous.backend = "local";
    mention_excluded_by_default(spec, environment);
    if (spec.start.has_default("--spare-nodes") && spec.node_rules.spares > 0)
        spec.start.notices.push_back(fmt::format("the job leaves {} without ranks; {} has --spare-nodes",
                                                 counted(spec.node_rules.spares, "node"), kOptionsVariable));
    resolve_hosts(spec, environment);
    resolve_named_ports(spec, environment);
    for (App& app : spec.apps) {
        find_as_srun_would(app, environment);
        app.traits = traits_of(app, spec.program.wrap, environment);
    }
    resolve_inner_launcher(spec);
    mention_outside_service(spec);

    const ProgramOptions& program = spec.program;
    std::vector<NamedRanks>& named = spec.layout.named_ranks;
    if (const auto rank = program.stdin_rank)
        named.push_back({program.debug_rank ? "--debug" : "--stdin", {{{*rank, *rank}}}});
    named.insert(named.end(), {{"--output-ranks", spec.output.shown}, {"--wrap-ranks", program.wrap_ranks}});
    for (NamedRanks& each : named) {
        if (spec.start.has_default(each.option))
            each.option = fmt::format("in {}, {}", kOptionsVariable, each.option);
    }
    spec.report.expands = program.expands_paths;
    spec.placement.time_limit = spec.timeouts.job;
    spec.placement.finds_nics = spec.start.dry_run || spec.verbosity.verbose || spec.report.is_wanted() ||
                                program.expands_paths || !program.wrap.empty();
    if (spec.rendezvous.agreed_options.empty() && spec.is_open())
        spec.rendezvous.agreed_options =
            fmt::format("-N {}:{}", *spec.node_rules.least, *spec.node_rules.most);
    return spec;
}

}  // namespace rankrun::launcher
