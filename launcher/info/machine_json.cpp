// Formats the reports of info/reports.hpp as JSON.

#include "info/reports.hpp"
#include "ranks/json_values.hpp"

namespace rankrun::info {
namespace {

Json number_or_null(int number) {
    return number < 0 ? Json() : Json(number);
}

Json identify(const placement::Gpu& gpu) {
    return {{"index", gpu.index},
            {"pci", or_null(gpu.pci)},
            {"uuid", or_null(gpu.uuid)},
            {"model", or_null(gpu.model)},
            {"mig", gpu.mig}};
}

Json link_row(const placement::Machine& machine, int from) {
    Json row = Json::array();
    for (const placement::Gpu& to : machine.gpus) {
        const bool known = !machine.links.empty();
        const placement::GpuLink link = known ? machine.links[from][to.index] : placement::GpuLink{};
        row.push_back(to.index == from ? Json()
                                       : Json{{"nvlink", known ? Json(link.nvlink) : Json()},
                                              {"path", path_name(machine, from, to.index)},
                                              {"peer_access", or_null(link.peer_access)}});
    }
    return row;
}

}  // namespace

std::string as_json(const TopologyReport& report) {
    const placement::Machine& machine = report.machine;
    Json cores = Json::array(), gpus = Json::array(), nics = Json::array(), links = Json::array();
    for (const placement::Core& core : machine.cores) {
        cores.push_back({{"cpus", core.cpus.text()},
                         {"numa", number_or_null(core.numa)},
                         {"package", number_or_null(core.package)}});
    }
    for (const placement::Gpu& gpu : machine.gpus) {
        Json entry = identify(gpu);
        entry["cpus"] = or_null(gpu.near.cpus.text());
        entry["numa"] = or_null(gpu.near.numa);
        entry["nics"] = placement::nearest_nics(machine, gpu.near);
        gpus.push_back(std::move(entry));
        links.push_back(link_row(machine, gpu.index));
    }
    for (const placement::Nic& nic : machine.nics) {
        nics.push_back({{"name", nic.name},
                        {"pci", or_null(nic.pci)},
                        {"active", nic.active},
                        {"ethernet", nic.ethernet},
                        {"gbit", nic.gbit > 0 ? Json(nic.gbit) : Json()},
                        {"numa", or_null(nic.near.numa)}});
    }
    return json_line({{"version", 1},
                      {"cpus", or_null(machine.cpus().text())},
                      {"numa", or_null(machine.numa)},
                      {"cores", std::move(cores)},
                      {"gpus", std::move(gpus)},
                      {"nics", std::move(nics)},
                      {"links", std::move(links)},
                      {"ring", report.ring}});
}

std::string as_json(const BindingReport& report) {
    Json gpus = Json::array();
    for (const placement::PlannedGpu& gpu : report.gpus) {
        gpus.push_back(
            {{"index", or_null(gpu.index)}, {"pci", or_null(gpu.pci)}, {"uuid", or_null(gpu.uuid)}});
    }
    return json_line({{"version", 1},
                      {"host", report.host},
                      {"rank", or_null(report.rank)},
                      {"cpus", or_null(report.binding.cpus.text())},
                      {"cores", report.cores},
                      {"numa", or_null(report.cpu_numa)},
                      {"memory_policy", or_null(report.binding.memory_policy)},
                      {"memory_numa", or_null(report.binding.numa)},
                      {"gpus", std::move(gpus)},
                      {"remote", or_null(report.remote)},
                      {"cuda_visible_devices", or_null(report.visible_devices)},
                      {"ucx_net_devices", or_null(report.net_devices)}});
}

std::string as_json(const GpusReport& report) {
    Json gpus = Json::array();
    for (const auto& [gpu, status] : report.gpus) {
        Json entry = identify(gpu);
        entry["memory_total"] = or_null(status.memory_total);
        entry["memory_used"] = or_null(status.memory_used);
        entry["utilization"] = or_null(status.utilization);
        entry["temperature"] = or_null(status.temperature);
        entry["healthy"] = or_null(status.healthy);
        entry["reason"] = or_null(status.reason);
        constexpr std::array kFabricStates{"", "waiting", "failed", "joined"};
        entry["fabric"] = or_null(std::string(kFabricStates.at(static_cast<std::size_t>(gpu.fabric.state))));
        entry["clique"] = or_null(gpu.fabric.clique);
        gpus.push_back(std::move(entry));
    }
    return json_line({{"version", 1},
                      {"driver", report.driver},
                      {"driver_problem", or_null(report.driver_problem)},
                      {"gpus", std::move(gpus)}});
}

}  // namespace rankrun::info
