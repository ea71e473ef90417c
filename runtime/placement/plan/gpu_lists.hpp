// Parses GPU lists. The argument of -g is parsed strictly. Inherited variables such as CUDA_VISIBLE_DEVICES
// are parsed the way that CUDA or ROCm does.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::placement {

/// One entry of a list: an index, or the UUID of a GPU or MIG instance, or a prefix of such a UUID.
struct GpuName {
    std::string text;
    std::optional<int> index;
};

/// Parses the argument of -g, and expands its ranges. Throws PlacementError if it is malformed.
std::vector<GpuName> parse_gpu_list(std::string_view list);

struct VisibleDevices {
    std::vector<GpuName> names;
    std::string doubt;  ///< a warning about the first entry that is probably a mistake, or empty
};
/// Parses an inherited list. CUDA ignores any text after an entry's leading number; ROCm rejects such an
/// entry.
VisibleDevices parse_visible_devices(std::string_view list, bool rocm = false);

std::string comma_list(const std::vector<std::string>& items);

}  // namespace rankrun::placement
