// Implements the rules for NVIDIA's and AMD's visibility variables.
//
// For AMD GPUs, two lists apply in sequence. ROCR_VISIBLE_DEVICES selects among the machine's GPUs. Then the
// first of HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL that is set selects among those.

#include "plan/vendor.hpp"

#include <algorithm>

namespace rankrun::placement {
namespace {

constexpr const char *cuda_variable = "CUDA_VISIBLE_DEVICES", *rocr_variable = "ROCR_VISIBLE_DEVICES",
                     *hip_variable = "HIP_VISIBLE_DEVICES", *ordinal_variable = "GPU_DEVICE_ORDINAL";

std::optional<AllowedList> allowed_by_cuda(const Request& request) {
    if (!request.visible_devices) return std::nullopt;
    return AllowedList{cuda_variable + ("=" + *request.visible_devices),
                       parse_visible_devices(*request.visible_devices), request.device_order == "PCI_BUS_ID"};
}

Variables show_to_cuda(const Request&, const std::vector<std::string>& names) {
    return {{cuda_variable, comma_list(names)}};
}

std::optional<std::string> inherited_list(const Request& request, std::string_view variable) {
    if (variable == cuda_variable) return request.visible_devices;
    for (const auto& [name, value] : request.amd_lists) {
        if (name == variable) return value;
    }
    return std::nullopt;
}

AllowedList rocm_list(const char* variable, const std::string& list) {
    return {variable + ("=" + list), parse_visible_devices(list, true), true};
}

AllowedList chosen_among(const AllowedList& outer, AllowedList inner) {
    inner.text = outer.text + " with " + inner.text;
    if (inner.visible.doubt.empty()) inner.visible.doubt = outer.visible.doubt;
    std::vector<GpuName>& names = inner.visible.names;
    for (size_t i = 0; i < names.size(); ++i) {
        if (!names[i].index) continue;
        if (*names[i].index < std::ssize(outer.visible.names)) {
            names[i] = outer.visible.names[*names[i].index];
            continue;
        }
        inner.visible.doubt = "the second counts within the first, so '" + names[i].text +
                              "' names no GPU, and ROCm ignores it from there on; unset one of them";
        names.resize(i);
    }
    return inner;
}

std::optional<AllowedList> allowed_by_rocm(const Request& request) {
    const std::optional<std::string> outer = inherited_list(request, rocr_variable);
    for (const char* variable : {hip_variable, cuda_variable, ordinal_variable}) {
        const std::optional<std::string> inner = inherited_list(request, variable);
        // Ignore a copy of the outer list. Slurm writes the same list into several of these variables, unless
        // the site has configured its GPU vendor.
        if (!inner || inner == outer) continue;
        return outer ? chosen_among(rocm_list(rocr_variable, *outer), rocm_list(variable, *inner))
                     : rocm_list(variable, *inner);
    }
    return outer ? std::optional(rocm_list(rocr_variable, *outer)) : std::nullopt;
}

Variables show_to_rocm(const Request& request, const std::vector<std::string>& names) {
    Variables variables{{rocr_variable, comma_list(names)}};
    std::vector<std::string> all;
    while (all.size() < names.size()) all.push_back(std::to_string(all.size()));
    for (const char* variable : {hip_variable, cuda_variable, ordinal_variable}) {
        if (inherited_list(request, variable)) variables.emplace_back(variable, comma_list(all));
    }
    return variables;
}

}  // namespace

const VendorRules& rules_of(Vendor vendor) {
    static constexpr VendorRules nvidia{"NVIDIA",        "CUDA",      cuda_variable, "CUDA_DEVICE_ORDER",
                                        allowed_by_cuda, show_to_cuda};
    static constexpr VendorRules amd{"AMD", "ROCm", rocr_variable, nullptr, allowed_by_rocm, show_to_rocm};
    return vendor == Vendor::amd ? amd : nvidia;
}

const char* visibility_variable(Vendor vendor) {
    return rules_of(vendor).variable;
}

Variables show_gpus(Vendor vendor, const Request& request, const std::vector<std::string>& names) {
    return rules_of(vendor).show(request, names);
}

Request Request::inheriting(const std::function<std::optional<std::string>(const char*)>& variable) {
    Request request{.visible_devices = variable(cuda_variable),
                    .device_order = variable("CUDA_DEVICE_ORDER")};
    for (const char* name : {rocr_variable, hip_variable, ordinal_variable}) {
        if (const auto value = variable(name)) request.amd_lists.emplace_back(name, *value);
    }
    return request;
}

}  // namespace rankrun::placement
