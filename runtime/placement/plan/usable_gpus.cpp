// Computes the GPUs that a request may use.
//
// A name that cannot be matched to one of the machine's GPUs is passed to the ranks unchanged. That happens
// without a driver, for UUIDs if the topology has none, and for inherited indices whose order only CUDA
// knows.

#include "plan/usable_gpus.hpp"

#include <rankrun/placement/error.hpp>

#include "plan/vendor.hpp"

#include <algorithm>
#include <set>

namespace rankrun::placement {
namespace {

using GpuEntries = std::vector<UsableGpu>;

UsableGpu whole_gpu(const Gpu& gpu) {
    return {{gpu.index, gpu.pci, gpu.uuid, std::to_string(gpu.index)}, gpu.index, gpu.fault};
}

UsableGpu mig_instance(const Gpu& gpu, const std::string& uuid) {
    return {{gpu.index, gpu.pci, uuid, uuid}, gpu.index, gpu.fault};
}

UsableGpu bare_name(const GpuName& name) {
    constexpr size_t whole_uuid = 40;
    return {{name.index, "", name.text.size() >= whole_uuid ? name.text : "", name.text}};
}

bool is_mig(const UsableGpu& entry) {
    return entry.shown.name.starts_with("MIG-");
}

/// Returns the GPU itself, or its instances if it is in MIG mode, because CUDA can then use only those.
GpuEntries devices_of(const Gpu& gpu) {
    if (!gpu.mig_enabled) return {whole_gpu(gpu)};
    GpuEntries instances;
    for (const std::string& uuid : gpu.mig) instances.push_back(mig_instance(gpu, uuid));
    return instances;
}

/// Returns every device that a name may refer to. A UUID prefix that is too short matches several.
GpuEntries look_up(const Machine& machine, const GpuName& name) {
    const bool uuids_known = std::any_of(machine.gpus.begin(), machine.gpus.end(),
                                         [](const Gpu& gpu) { return !gpu.uuid.empty(); });
    if (!machine.gpus_known || (!name.index && !uuids_known && !machine.gpus.empty())) {
        return {bare_name(name)};
    }
    GpuEntries found;
    for (const Gpu& gpu : machine.gpus) {
        if (name.index ? gpu.index == *name.index : gpu.uuid.starts_with(name.text)) {
            found.push_back(whole_gpu(gpu));
        }
        if (gpu.mig_enabled && name.text.starts_with("MIG-" + gpu.uuid + "/")) {
            found.push_back(mig_instance(gpu, name.text));
        }
        for (const std::string& uuid : gpu.mig) {
            if (uuid.starts_with(name.text)) found.push_back(mig_instance(gpu, uuid));
        }
    }
    return found;
}

/// Returns whether the inherited indices cannot be matched to GPUs. On a machine with different models, CUDA
/// numbers the fastest GPU first, by a measure that NVML does not expose.
bool indices_are_unclear(const Machine& machine, const AllowedList& allowed) {
    if (allowed.in_machine_order) return false;
    const std::vector<GpuName>& names = allowed.visible.names;
    std::set<std::string> models;
    for (const Gpu& gpu : machine.gpus) {
        if (!gpu.model.empty()) models.insert(gpu.model);
    }
    bool any_index = false;
    bool all_in_order = names.size() == machine.gpus.size();
    for (size_t i = 0; i < names.size(); ++i) {
        any_index |= names[i].index.has_value();
        all_in_order &= names[i].index == static_cast<int>(i);
    }
    return models.size() > 1 && any_index && !all_in_order;
}

const Gpu* gpu_without_uuid(const Machine& machine) {
    for (const Gpu& gpu : machine.gpus) {
        if (gpu.uuid.empty() && !gpu.fault.empty()) return &gpu;
    }
    return nullptr;
}

struct Inherited {
    GpuEntries list;
    bool by_uuid = false, unclear = false;
    bool keeps_order = false;  ///< the indices count in CUDA's order, which may not be the machine's
    std::string doubt;
    std::string variable;  ///< AllowedList::text; empty if no variable restricts the GPUs
};

Inherited inherit_gpus(const Machine& machine, const Request& request) {
    Inherited inherited;
    const VendorRules& rules = rules_of(machine.vendor);
    const std::optional<AllowedList> allowed = rules.allowed(request);
    if (!allowed) {
        for (const Gpu& gpu : machine.gpus) {
            for (UsableGpu& device : devices_of(gpu)) inherited.list.push_back(std::move(device));
        }
        return inherited;
    }
    const VisibleDevices& visible = allowed->visible;
    inherited.variable = allowed->text;
    inherited.doubt = visible.doubt;
    inherited.unclear = indices_are_unclear(machine, *allowed);
    inherited.keeps_order =
        !allowed->in_machine_order &&
        std::any_of(machine.gpus.begin(), machine.gpus.end(), [](const Gpu& gpu) { return gpu.unopened; });
    const Gpu* const silent = gpu_without_uuid(machine);
    std::set<std::string> seen;
    for (const GpuName& name : visible.names) {
        GpuEntries found = look_up(machine, name);
        // A lost GPU cannot report its UUID. Assume that an unknown UUID is that GPU's, so that the list does
        // not end at this entry.
        if (found.empty() && !name.index && silent) found.push_back(whole_gpu(*silent));
        if (found.size() != 1) {
            inherited.doubt = "'" + name.text + "' names " + (found.empty() ? "no" : "more than one") +
                              " GPU of this machine, and " + rules.runtime +
                              " ignores the list from there on; correct it";
            break;
        }
        if (inherited.unclear && name.index) {
            found[0] = bare_name(name);
            found[0].shown.index.reset();
        }
        if (!seen.insert(found[0].shown.name).second) {
            inherited.doubt = "it repeats " + name.text + ", which " + rules.runtime +
                              " does not allow, so it counts once; " + "to share a GPU, repeat it in -g";
            continue;
        }
        inherited.by_uuid |= !name.index;
        inherited.list.push_back(std::move(found[0]));
    }
    return inherited;
}

std::string choices(const GpuEntries& entries) {
    std::vector<std::string> names;
    for (const UsableGpu& entry : entries) names.push_back(entry.shown.name);
    return comma_list(names);
}

PlacementError not_usable(const Machine& machine, const Inherited& inherited, const GpuName& name,
                          bool exists) {
    const std::string gpu = "GPU " + name.text;
    if (const Gpu* const silent = gpu_without_uuid(machine); silent && !exists && !name.index) {
        return PlacementError(gpu + " was not found, but GPU " + std::to_string(silent->index) +
                              " gave no UUID: " + silent->fault + "; see rankrun-info gpus");
    }
    if (!exists && !inherited.list.empty()) {
        return PlacementError(gpu + " is not on this machine; choose from " + choices(inherited.list));
    }
    if (!inherited.variable.empty()) {
        return PlacementError(
            gpu + " is not in " + inherited.variable + "; " +
            (inherited.list.empty() ? "that allows no GPU, so drop -g" : "choose from those") +
            (inherited.by_uuid ? " (" + choices(inherited.list) + ")" : "") + ", or unset the variable");
    }
    return PlacementError(exists ? gpu + " is in MIG mode and has no instances; create one, or leave it out"
                                 : gpu + " is not on this machine, which has no usable " +
                                       rules_of(machine.vendor).maker + " GPU; drop -g");
}

/// Returns the devices that one entry of -g selects. A GPU in MIG mode selects all its allowed instances.
GpuEntries select_gpus(const Machine& machine, const Inherited& inherited, const GpuName& name) {
    const GpuEntries found = look_up(machine, name);
    if (found.size() > 1) {
        throw PlacementError("-g " + name.text + " matches more than one GPU; give more of the UUID");
    }
    if (found.empty()) throw not_usable(machine, inherited, name, false);
    const UsableGpu& wanted = found[0];
    if (wanted.gpu < 0 && inherited.variable.empty()) return found;

    GpuEntries selected;
    for (const UsableGpu& allowed : inherited.list) {
        const bool same_gpu = wanted.gpu >= 0 && allowed.gpu == wanted.gpu;
        const bool prefix = !name.index && allowed.gpu < 0 && allowed.shown.name.starts_with(name.text);
        if (allowed.shown.name == wanted.shown.name || prefix || (same_gpu && !is_mig(wanted))) {
            selected.push_back(allowed);
        } else if (same_gpu && !is_mig(allowed)) {
            selected.push_back(wanted);
        }
    }
    if (selected.empty()) throw not_usable(machine, inherited, name, true);
    return selected;
}

void apply_exclusions(const Request& request, UsableGpus& usable) {
    std::set<int> told;
    for (UsableGpu& entry : usable.list) {
        for (const GpuFault& fault : request.excluded) {
            if (entry.gpu >= 0 && fault.gpu == entry.gpu) {
                entry.fault = fault.reason.empty() ? "it is unhealthy" : fault.reason;
            }
        }
        if (!entry.fault.empty() && told.insert(entry.gpu).second) {
            usable.warnings.push_back("GPU " + std::to_string(entry.gpu) + " is left out: " + entry.fault +
                                      "; see rankrun-info gpus");
        }
    }
}

bool any_gpu_lost(const Machine& machine, const Request& request) {
    return std::any_of(machine.gpus.begin(), machine.gpus.end(),
                       [](auto& gpu) { return !gpu.fault.empty(); }) ||
           std::any_of(request.excluded.begin(), request.excluded.end(),
                       [](auto& fault) { return fault.lost; });
}

}  // namespace

int UsableGpus::healthy() const {
    return static_cast<int>(
        std::count_if(list.begin(), list.end(), [](auto& gpu) { return gpu.fault.empty(); }));
}

UsableGpus usable_gpus(const Machine& machine, const Request& request) {
    UsableGpus usable;
    const Inherited inherited = inherit_gpus(machine, request);
    const std::string& variable = inherited.variable;
    const auto unclear = [&](const char* consequence) {
        return "this machine's GPUs are unlike, so " + variable + " may count them in another order than " +
               "nvidia-smi, and " + consequence + "; set CUDA_DEVICE_ORDER=PCI_BUS_ID, or list UUIDs";
    };
    if (!machine.driver_problem.empty()) usable.warnings.push_back(machine.driver_problem);
    if (!inherited.doubt.empty()) usable.warnings.push_back(variable + ": " + inherited.doubt);
    if (inherited.unclear) {
        if (request.gpu_list) throw PlacementError(unclear("-g cannot be checked against it"));
        usable.warnings.push_back(unclear("ranks are not placed near their GPUs"));
    }

    bool by_uuid = inherited.by_uuid;
    if (request.gpu_list) {
        for (const GpuName& name : parse_gpu_list(*request.gpu_list)) {
            by_uuid |= !name.index;
            for (UsableGpu& entry : select_gpus(machine, inherited, name)) {
                usable.list.push_back(std::move(entry));
            }
        }
    } else {
        usable.list = inherited.list;
        for (const Gpu& gpu : machine.gpus) {
            if (variable.empty() && gpu.mig_enabled && gpu.mig.empty())
                usable.warnings.push_back("GPU " + std::to_string(gpu.index) +
                                          " is left out: it is in MIG mode and has no instances");
        }
    }
    apply_exclusions(request, usable);

    // Lost GPUs and GPUs in MIG mode shift CUDA's indices of the others, so name GPUs by UUID if there are
    // any.
    by_uuid |= any_gpu_lost(machine, request) || std::any_of(machine.gpus.begin(), machine.gpus.end(),
                                                             [](auto& gpu) { return gpu.mig_enabled; });
    for (UsableGpu& entry : usable.list) {
        if (by_uuid && entry.gpu >= 0 && !entry.shown.uuid.empty()) entry.shown.name = entry.shown.uuid;
        const bool from_nvidia_smi = (entry.gpu >= 0 && !inherited.keeps_order) || variable.empty();
        usable.pci_order |= from_nvidia_smi && entry.fault.empty() && entry.shown.index &&
                            entry.shown.name == std::to_string(*entry.shown.index);
    }
    return usable;
}

Locality near_places(const Machine& machine, const UsableGpus& usable, const std::vector<int>& places) {
    Locality near;
    for (int place : places) {
        if (const int gpu = usable.list[place].gpu; gpu >= 0) {
            near.cpus |= machine.gpus[gpu].near.cpus;
            near.numa |= machine.gpus[gpu].near.numa;
        }
    }
    return near;
}

int usable_gpu_count(const Machine& machine, const Request& request) {
    return usable_gpus(machine, request).healthy();
}

std::vector<std::string> usable_gpu_names(const Machine& machine, const Request& request) {
    std::vector<std::string> names;
    for (const UsableGpu& entry : usable_gpus(machine, request).list) {
        if (entry.fault.empty()) names.push_back(entry.shown.name);
    }
    return names;
}

int distinct_gpu_count(const Machine& machine, const Request& request) {
    std::set<std::string> names;
    for (const UsableGpu& entry : usable_gpus(machine, request).list) names.insert(entry.shown.name);
    return static_cast<int>(names.size());
}

std::vector<int> candidate_gpus(const Machine& machine, const Request& request) {
    IdSet gpus;
    for (const UsableGpu& entry : usable_gpus(machine, request).list) {
        if (entry.gpu >= 0) gpus.insert(entry.gpu);
    }
    return gpus.ids();
}

std::string gpu_set_id(const Machine& machine, const Request& request) {
    // With device cgroups, every task sees its GPU as index 0, so only UUIDs and PCI addresses tell GPUs
    // apart.
    std::vector<std::string> names;
    for (const UsableGpu& entry : usable_gpus(machine, request).list) {
        const PlannedGpu& gpu = entry.shown;
        names.push_back(!gpu.uuid.empty() ? gpu.uuid : !gpu.pci.empty() ? gpu.pci : gpu.name);
    }
    return comma_list(names);
}

}  // namespace rankrun::placement
