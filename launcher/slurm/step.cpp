#include "slurm/step.hpp"

#include <algorithm>

#include "hub/layout.hpp"

namespace rankrun::launcher {
namespace {

std::vector<std::string> comma_list(std::string_view text) {
    std::vector<std::string> items;
    while (!text.empty()) {
        items.emplace_back(text.substr(0, text.find(',')));
        text.remove_prefix(std::min(text.size(), items.back().size() + 1));
    }
    return items;
}

bool gpus_are_per_task(const os::Environment& environment) {
    const std::string binding = environment.text("SLURMD_TRES_BIND") + environment.text("SLURM_TRES_BIND") +
                                environment.text("SLURM_GPU_BIND");
    if (binding.find("none") != std::string::npos) return false;
    return !binding.empty() || environment.has("SLURM_GPUS_PER_TASK") ||
           environment.has("SLURM_NTASKS_PER_GPU") ||
           environment.text("SLURM_TRES_PER_TASK").find("gpu") != std::string::npos;
}

// The first name in a list such as "rack[2-3]-node[07,09],spare".
std::string first_host(std::string_view list) {
    std::string name;
    for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
        if (list[at] != '[') {
            name += list[at];
            continue;
        }
        name += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
        at = std::min(list.find(']', at), list.size());
    }
    return name;
}

}  // namespace

Layout own_layout(const Options& options, const Context& context, const os::Environment& environment,
                  const Offer& own) {
    const bool in_step = context.mode == Mode::hybrid || context.mode == Mode::passthrough;
    std::vector<Offer> offers(static_cast<std::size_t>(context.launchers), own);
    for (std::size_t i = 0; i < offers.size(); ++i) {
        offers[i].launcher = static_cast<int>(i);
        offers[i].host_id = std::to_string(i);
        offers[i].near.clear();
    }
    Offer& mine = offers.at(static_cast<std::size_t>(context.launcher));

    // SLURM_GTIDS lists the node's tasks in the order of their local ids, as does the list of CPU masks.
    const auto neighbours = comma_list(in_step ? environment.text("SLURM_GTIDS") : "");
    const auto masks = comma_list(environment.text("SLURM_CPU_BIND_LIST"));
    for (std::size_t local = 0; local < neighbours.size(); ++local) {
        const auto task = static_cast<std::size_t>(os::parse_integer(neighbours[local]).value_or(-1));
        if (task >= offers.size()) continue;
        offers[task].host_id = mine.host_id;
        if (gpus_are_per_task(environment)) offers[task].gpu_set = neighbours[local];
        if (!masks.empty()) offers[task].core_set = masks[local % masks.size()];
    }
    Layout layout = lay_out(offers, options.total);
    Seat seat = layout.seats.at(static_cast<std::size_t>(context.launcher));
    seat.core_near.clear();  // the neighbours' GPUs are unknown
    if (in_step) {
        seat.node_rank = static_cast<int>(environment.number("SLURM_NODEID").value_or(seat.node_rank));
        layout.hosts = static_cast<int>(environment.number("SLURM_STEP_NUM_NODES").value_or(layout.hosts));
    }
    layout.seats = {seat};
    return layout;
}

os::Endpoint step_master(const os::Environment& environment) {
    // Below the ports that the kernel hands out. Neighbouring jobs, and a job's steps, all differ.
    constexpr unsigned kFirstPort = 17000, kPorts = 12281, kStepStride = 4691;
    const auto number = [&environment](const char* name) {
        return static_cast<unsigned long long>(environment.number(name).value_or(0));
    };
    const auto port = kFirstPort + (number("SLURM_JOB_ID") + kStepStride * number("SLURM_STEP_ID")) % kPorts;
    const std::string first = first_host(environment.text("SLURM_STEP_NODELIST"));
    const bool one_node = first.empty() || number("SLURM_STEP_NUM_NODES") == 1;
    return {one_node ? "127.0.0.1" : first, static_cast<std::uint16_t>(port)};
}

std::vector<std::string> hidden_gpu_warning(const os::Environment& environment) {
    const bool shared = environment.text("SLURM_GRES_FLAGS").find("allow-task-sharing") != std::string::npos;
    if (shared || !gpus_are_per_task(environment) || comma_list(environment.text("SLURM_GTIDS")).size() < 2)
        return {};
    return {
        "--gpus-per-task and --gpu-bind can hide each task's GPUs from the others on its node, which turns "
        "off NVLink "
        "and CUDA IPC; ask for --gpus-per-node instead, and rankrun deals them out"};
}

}  // namespace rankrun::launcher
