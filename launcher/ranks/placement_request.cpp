#include "ranks/placement_request.hpp"

namespace rankrun::launcher {
namespace {

void take_binding(placement::Request& request, const JobSpec& spec) {
    for (const std::string& list : spec.cpu_lists) request.cpu_lists.push_back(placement::IdSet::parse(list));
    request.packed = spec.packed;
    if (spec.binds_to("core")) request.width = placement::Width::core;
    if (spec.binds_to("numa")) request.width = placement::Width::numa;
    if (spec.binds_to("socket")) request.width = placement::Width::socket;

    // A width alone leaves the rest as by default.
    const auto named = [&spec](const char* kind) { return spec.binds_to(kind) || spec.binds_to("all"); };
    if (!named("cpu") && !named("memory") && !named("network") && !named("none")) return;
    request.bind = {
        .named = true,
        .cpu = named("cpu") || request.width != placement::Width::share || !spec.cpu_lists.empty(),
        .memory = named("memory"),
        .network = named("network")};
}

}  // namespace

placement::Request request_for(const JobSpec& spec, const os::Environment& environment) {
    placement::Request request = placement::Request::inheriting([&](const char* name) {
        std::optional<std::string> value = environment.get(name);
        for (const Setting& setting : spec.apps.front().settings) {
            if (spec.leaves_gpus_visible && setting.value && setting.name == name) value = setting.value;
        }
        return value;
    });
    request.expects_sharing = spec.leaves_gpus_visible;
    request.gpu_list = spec.gpus;
    request.gpus_per_rank = spec.gpus_per_rank.value_or(1);
    request.cpus_per_rank = spec.cpus_per_rank;
    request.visibility = spec.all_gpus_visible ? placement::Visibility::all : placement::Visibility::own;
    take_binding(request, spec);
    return request;
}

}  // namespace rankrun::launcher
