#include "start/slurm/step.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <algorithm>
#include <charconv>
#include <rankrun/placement/id_set.hpp>
#include <thread>

#include "hub/layout.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/enclosing_step.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/signals.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/lists.hpp"
#include "start/slurm/surroundings.hpp"

namespace rankrun::launcher {
namespace {

bool gpus_are_per_task(const os::Environment& environment) {
    const std::string binding = environment.text("SLURMD_TRES_BIND") + environment.text("SLURM_TRES_BIND") +
                                environment.text("SLURM_GPU_BIND");
    if (binding.find("none") != std::string::npos) return false;
    return !binding.empty() || environment.has("SLURM_GPUS_PER_TASK") ||
           environment.has("SLURM_NTASKS_PER_GPU") ||
           environment.text("SLURM_TRES_PER_TASK").find("gpu") != std::string::npos;
}

// Converts an entry of SLURM_CPU_BIND_LIST to a CPU list in the kernel's format. Returns "" for the binding
// types that do not list CPUs.
std::string bound_cpus(std::string_view type, std::string_view entry) {
    if (type.starts_with("map_cpu") && os::parse_integer(entry)) return std::string(entry);
    if (!type.starts_with("mask_cpu")) return "";
    if (entry.starts_with("0x")) entry.remove_prefix(2);
    constexpr std::size_t kDigits = 2 * sizeof(unsigned long);
    std::vector<unsigned long> mask;
    for (; !entry.empty(); entry.remove_suffix(std::min(entry.size(), kDigits))) {
        std::from_chars(entry.end() - std::min(entry.size(), kDigits), entry.end(), mask.emplace_back(), 16);
    }
    return placement::IdSet::from_mask(mask).text();
}

bool names_this_host(const std::string& name, const os::Environment& environment, bool alone) {
    if (name == host_name() || name == environment.text("SLURMD_NODENAME") || (alone && name == "127.0.0.1"))
        return true;
    try {
        const std::vector<std::string> own = own_addresses(""), named = os::resolve(name);
        return std::ranges::any_of(named, [&](const std::string& address) {
            return os::is_loopback(address) ? alone : std::ranges::count(own, address) > 0;
        });
    } catch (const Error&) {
        return false;
    }
}

// Slurm sorts the step's node list, so task 0 is on its first node unless the user placed the tasks.
std::string node_of_first_task(const os::Environment& environment) {
    const auto step = os::EnclosingStep::find();
    if (environment.text("SLURM_DISTRIBUTION").starts_with("arbitrary") ||
        environment.has("SLURM_HET_SIZE") || (step && step->step.find('+') != std::string::npos)) {
        // A line reads "Node 1 (node2), 2 task(s): 0 2".
        const auto layout = ask_slurm({"sattach", "--layout", step_name(environment)}, environment);
        for (const std::string& line : os::split(layout.value_or(""), '\n')) {
            const auto name = line.find('(') + 1;
            if ((line + ' ').find("task(s): 0 ") != std::string::npos)
                return line.substr(name, line.find(')') - name);
        }
    }
    const std::vector<std::string> nodes = expand_hosts(environment.text("SLURM_STEP_NODELIST"));
    return nodes.empty() ? "" : nodes.front();
}

// Returns an address for a Slurm node. If this node's name in Slurm differs from its host name, the other
// nodes' names may not resolve, so the controller is asked for the address.
std::string address_of_node(const std::string& node, const os::Environment& environment) {
    const auto stem = [](const std::string& name) { return name.substr(0, name.find('.')); };
    const auto own = environment.get("SLURMD_NODENAME");
    const std::string address =
        own && stem(*own) != stem(host_name()) ? node_fact(node, "NodeAddr", environment) : "";
    return address.empty() ? node : address;
}

// These ports lie below the kernel's ephemeral range. Jobs with nearby ids get different ports, as do the
// steps of one job.
constexpr unsigned kFirstPort = 17000, kPorts = 12281, kStepStride = 4691;

std::uint16_t port_of_step(unsigned first, unsigned count, const os::Environment& environment) {
    const auto number = [&environment](const char* name) {
        return static_cast<unsigned long long>(environment.number(name).value_or(0));
    };
    return static_cast<std::uint16_t>(
        first + (number("SLURM_JOB_ID") + kStepStride * number("SLURM_STEP_ID")) % count);
}

}  // namespace

void read_task(Role& role, const HubOptions& job, const os::Environment& environment) {
    if (!job.layout.hosts.empty() && !role.has_starter)
        throw Error("hosts were listed, but srun has chosen this step's; give them to srun --nodelist");
    const auto task = environment.number("SLURM_PROCID");
    const auto tasks =
        environment.number(environment.has("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS");
    if (!task || !tasks || *task < 0 || *task >= *tasks || *tasks > kMaxRanks) {
        throw Error(
            "SLURM_STEP_ID is set, but SLURM_PROCID and SLURM_STEP_NUM_TASKS do not describe a task; "
            "use --backend local to ignore Slurm");
    }
    const auto nodes = environment.number("SLURM_STEP_NUM_NODES");
    if (const auto asked = job.node_rules.most; asked && nodes && *asked != *nodes)
        throw Error(fmt::format("-N {} was given, but this step has {}; give -N to srun instead", *asked,
                                counted(*nodes, "node")));
    role.launcher = static_cast<int>(*task);
    role.launchers = static_cast<int>(*tasks);
    role.is_remote = true;
    struct stat input {};
    role.lacks_input = !role.has_starter && ::fstat(STDIN_FILENO, &input) == 0 && S_ISCHR(input.st_mode) &&
                       ::isatty(STDIN_FILENO) == 0;
    role.asked_cpus = requested_count(environment.text("SLURM_CPUS_PER_TASK"));
    role.scheduler.hidden_gpu_warnings = hidden_gpu_warning(environment);
}

std::vector<std::string> master_warning(const std::string& master, const os::Environment& user) {
    if (master.empty() || names_this_host(master, user, user.number("SLURM_STEP_NUM_NODES").value_or(1) == 1))
        return {};
    return {fmt::format("MASTER_ADDR is {}, but rank 0 is on {}; {}", master, host_name(),
                        user.has("MASTER_ADDR") ? "unset it, and rankrun sets it"
                                                : "without --passthrough, rankrun can find that out")};
}

void take_gpus_of_task(PlacementOptions& placement, const HubOptions& job,
                       const os::Environment& environment) {
    if (placement.gpus || placement.gpus_per_rank || job.layout.counts_ranks()) return;
    const auto tasks = std::ssize(os::split(environment.text("SLURM_GTIDS"), ','));
    const bool has_count = environment.has("SLURM_GPUS_PER_TASK") ||
                           environment.text("SLURMD_TRES_BIND").find("gpu:per_task") != std::string::npos ||
                           environment.text("SLURM_TRES_PER_TASK").find("gpu") != std::string::npos;
    const auto gpus = std::ssize(os::split(
        environment.get("CUDA_VISIBLE_DEVICES").value_or(environment.text("ROCR_VISIBLE_DEVICES")), ','));
    if (gpus < 2 || tasks == 0) return;
    if (tasks == 1 || (has_count && gpus_are_per_task(environment))) {
        placement.all_gpus_per_rank = true;
    } else if (gpus >= 2 * tasks && !gpus_are_per_task(environment) &&
               !placement.shows_all_gpus(job.apps[0])) {
        // A PyTorch rank is left with one, since it takes device LOCAL_RANK to be its own.
        placement.gpus_per_rank = static_cast<int>(gpus / tasks);
    }
}

NodeOfStep node_of_step(const Role& task, const os::Environment& environment) {
    std::vector<int> tasks;
    for (const std::string& id : os::split(environment.text("SLURM_GTIDS"), ','))
        tasks.push_back(static_cast<int>(os::parse_integer(id).value_or(-1)));
    std::ranges::sort(tasks);
    const long long number = environment.number("SLURM_NODEID").value_or(-1);
    const long long count = environment.number("SLURM_STEP_NUM_NODES").value_or(0);
    const bool is_known = std::ranges::count(tasks, task.launcher) == 1 && number >= 0 && number < count;
    if ((is_known ? count : task.launchers) > kMaxLaunchers)
        throw Error(fmt::format("this step has more than the {} nodes of one job; give --passthrough",
                                kMaxLaunchers));
    if (!is_known) return {task.launcher, task.launchers, {task.launcher}};
    return {static_cast<int>(number), static_cast<int>(count), tasks};
}

std::string option_for_launchers(const HubOptions& job, const StartOptions& start,
                                 const RendezvousOptions& rendezvous) {
    const auto needs_a_place = [](const std::string& backend) {
        return backend == "file" || backend == "env";
    };
    if (!start.managing_option.empty()) return start.managing_option;
    if (job.layout.counts_ranks()) return job.layout.total ? "--total" : "-n";
    if (needs_a_place(job.apps.front().setting("RANKRUN_BACKEND"))) return "-x RANKRUN_BACKEND";
    if (needs_a_place(rendezvous.backend)) return "--backend " + rendezvous.backend;
    if (!rendezvous.folder.empty() && !start.has_default("-d")) return "-d";
    if (!rendezvous.address.empty()) return "--coord-addr";
    if (!rendezvous.interface.empty() && !start.has_default("--interface")) return "--interface";
    return rendezvous.keep_files ? "--no-cleanup" : "";
}

int second_port_of_step(int master_port) {
    return master_port - static_cast<int>(kPorts);
}

std::vector<std::string> hidden_gpu_warning(const os::Environment& environment) {
    if (!gpus_are_per_task(environment) || os::split(environment.text("SLURM_GTIDS"), ',').size() < 2)
        return {};
    return {
        "--gpus-per-task and --gpu-bind can hide each task's GPUs from the others on its node, which turns "
        "off NVLink "
        "and CUDA IPC; ask for --gpus-per-node instead, and rankrun assigns them"};
}

Layout own_layout(const HubOptions& job, const Role& role, const os::Environment& environment,
                  const Offer& own) {
    std::vector<Offer> offers(static_cast<std::size_t>(role.launchers), own);
    for (std::size_t i = 0; i < offers.size(); ++i) {
        offers[i].launcher = static_cast<int>(i);
        offers[i].host_id = std::to_string(i);
        offers[i].near.clear();
    }
    Offer& mine = offers.at(static_cast<std::size_t>(role.launcher));

    // SLURM_GTIDS lists the node's tasks in the order of their local ids, as does the list of CPU masks.
    const auto neighbours = os::split(environment.text("SLURM_GTIDS"), ',');
    const auto masks = os::split(environment.text("SLURM_CPU_BIND_LIST"), ',');
    for (std::size_t local = 0; local < neighbours.size(); ++local) {
        const auto task = static_cast<std::size_t>(os::parse_integer(neighbours[local]).value_or(-1));
        if (task >= offers.size()) continue;
        offers[task].host_id = mine.host_id;
        if (gpus_are_per_task(environment)) offers[task].gpu_set = neighbours[local];
        if (masks.empty()) continue;
        offers[task].core_set = masks[local % masks.size()];
        offers[task].cpus = bound_cpus(environment.text("SLURM_CPU_BIND_TYPE"), offers[task].core_set);
    }
    Layout layout = lay_out(offers, job.layout.total, job.apps);
    NodeAssignment node = layout.nodes.at(static_cast<std::size_t>(role.launcher));
    node.core_near.clear();  // the neighbours' GPUs are unknown
    node.node_rank = static_cast<int>(environment.number("SLURM_NODEID").value_or(node.node_rank));
    layout.hosts = static_cast<int>(environment.number("SLURM_STEP_NUM_NODES").value_or(layout.hosts));
    layout.nodes = {node};
    return layout;
}

os::Endpoint step_master(const os::Environment& environment) {
    const std::string first =
        environment.number("SLURM_STEP_NUM_NODES") == 1 ? "" : node_of_first_task(environment);
    return {first.empty() ? "127.0.0.1" : address_of_node(first, environment),
            port_of_step(kFirstPort, kPorts, environment)};
}

// The range's last port is left out, because the library's env backend listens on MASTER_PORT + 1.
std::uint16_t step_port_in(const PortRange& range, const os::Environment& environment) {
    return port_of_step(range.low, std::max(range.size() - 1, 1U), environment);
}

// The signal is sent twice, because a launcher that starts late misses the first.
void cancel_rendezvous(const os::Environment& environment) {
    std::vector<std::string> argv{"scancel", fmt::format("--signal={}", kCancelRendezvous),
                                  step_name(environment)};
    for (std::size_t part = 1; environment.has(fmt::format("SLURM_JOB_ID_HET_GROUP_{}", part)); ++part)
        argv.push_back(part_variable(environment, "SLURM_JOB_ID", part) + '.' +
                       environment.text("SLURM_STEP_ID"));
    for (const int pause : {200, 1000}) {
        std::this_thread::sleep_for(std::chrono::milliseconds(pause));
        ask_slurm(argv, environment);
    }
}

}  // namespace rankrun::launcher
