// The syntax of GPU lists: -g, which is strict, and the inherited ones, which are read as their runtime does.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::placement {

/// An index, or a GPU's or MIG instance's UUID, or the start of one.
struct GpuName {
    std::string text;
    std::optional<int> index;
};

/// Ranges are expanded. Throws PlacementError.
std::vector<GpuName> parse_gpu_list(std::string_view list);

struct VisibleDevices {
    std::vector<GpuName> names;
    std::string doubt;  ///< the first thing in it that probably does not mean what was intended
};
/// CUDA takes the number that an entry begins with; ROCm takes none with anything after it.
VisibleDevices parse_visible_devices(std::string_view list, bool rocm = false);

std::string comma_list(const std::vector<std::string>& items);

}  // namespace rankrun::placement
