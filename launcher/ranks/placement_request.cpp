#include "ranks/placement_request.hpp"

#include <algorithm>

namespace rankrun::launcher {
namespace {

void take_binding(placement::Request& request, const PlacementOptions& options) {
    for (const std::string& list : options.cpu_lists)
        request.cpu_lists.push_back(placement::IdSet::parse(list));
    request.packed = options.packed;
    if (options.binds_to("core")) request.width = placement::Width::core;
    if (options.binds_to("numa")) request.width = placement::Width::numa;
    if (options.binds_to("socket")) request.width = placement::Width::socket;

    // If the user gave only a width (core, numa or socket), the rest of the binding keeps its defaults.
    const auto named = [&options](const char* kind) {
        return options.binds_to(kind) || options.binds_to("all");
    };
    if (!named("cpu") && !named("memory") && !named("network") && !named("none")) return;
    request.bind = {
        .named = true,
        .cpu = named("cpu") || request.width != placement::Width::share || !options.cpu_lists.empty(),
        .memory = named("memory"),
        .network = named("network")};
}

}  // namespace

placement::Request request_for(const PlacementOptions& options, const std::vector<App>& apps,
                               const os::Environment& environment) {
    placement::Request request = placement::Request::inheriting([&](const char* name) {
        std::optional<std::string> value = environment.get(name);
        for (const Setting& setting : apps.front().settings) {
            if (options.leaves_gpus_visible && setting.value && setting.name == name) value = setting.value;
        }
        return value;
    });
    request.expects_sharing = options.leaves_gpus_visible;
    request.gpu_list = options.gpus;
    request.gpus_per_rank = options.gpus_per_rank.value_or(1);
    request.cpus_per_rank = options.cpus_per_rank;
    const bool any_sees_all =
        std::ranges::any_of(apps, [&options](const App& app) { return options.shows_all_gpus(app); });
    request.visibility = any_sees_all ? placement::Visibility::all : placement::Visibility::own;
    take_binding(request, options);
    return request;
}

placement::Request narrowed(placement::Request request, const std::optional<std::string>& granted) {
    if (!granted) return request;
    request.visible_devices = granted;
    request.device_order = "PCI_BUS_ID";
    return request;
}

}  // namespace rankrun::launcher
