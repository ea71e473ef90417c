#include "plan/gpu_lists.hpp"

#include <rankrun/placement/error.hpp>
#include <rankrun/placement/plan.hpp>

#include <algorithm>
#include <charconv>

namespace rankrun::placement {
namespace {

constexpr int largest_gpu_index = 1023;
constexpr size_t longest_gpu_list = 65536;

std::string_view without_blanks(std::string_view text) {
    const size_t first = text.find_first_not_of(" \t");
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

std::vector<std::string_view> list_entries(std::string_view list) {
    std::vector<std::string_view> entries;
    for (size_t start = 0; start <= list.size();) {
        const size_t end = std::min(list.find(',', start), list.size());
        entries.push_back(without_blanks(list.substr(start, end - start)));
        start = end + 1;
    }
    return entries;
}

/// Parses a GPU index at the start of `text`, and removes it from `text`.
std::optional<int> take_index(std::string_view& text) {
    if (text.empty() || text.front() == '-') return std::nullopt;
    int index = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
    if (error != std::errc{} || index > largest_gpu_index) return std::nullopt;
    text.remove_prefix(end - text.data());
    return index;
}

bool looks_like_uuid(std::string_view text) {
    // Allow '/': drivers before 470 name a MIG instance "MIG-GPU-<uuid>/<GPU instance>/<compute instance>".
    return (text.starts_with("GPU-") || text.starts_with("MIG-")) && text.size() > 4 &&
           std::all_of(text.begin(), text.end(), [](unsigned char c) {
               return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
                      c == '-' || c == '/';
           });
}

/// Recognizes the customary values that hide every GPU. Slurm uses "NoDevFiles".
bool means_no_gpu(std::string_view entry) {
    return entry.empty() || entry == "-1" || entry == "none" || entry == "void" || entry == "NoDevFiles";
}

}  // namespace

std::vector<GpuName> parse_gpu_list(std::string_view list) {
    const auto refuse = [&](const std::string& cause) {
        return PlacementError("-g '" + std::string(list.substr(0, 200)) + "': " + cause +
                              "; give nvidia-smi indices, ranges or UUIDs, such as 0,2-3");
    };
    std::vector<GpuName> names;
    for (const std::string_view entry : list_entries(list)) {
        if (entry.empty()) throw refuse("an entry is empty");
        if (looks_like_uuid(entry)) {
            names.push_back({std::string(entry), std::nullopt});
            continue;
        }
        std::string_view rest = entry;
        const std::optional<int> first = take_index(rest);
        std::optional<int> last = first;
        if (first && rest.starts_with('-')) {
            rest.remove_prefix(1);
            last = take_index(rest);
        }
        const std::string quoted = "'" + std::string(entry.substr(0, 200)) + "'";
        if (!first || !last || !rest.empty()) throw refuse(quoted + " names no GPU");
        if (*last < *first) throw refuse("the range " + quoted + " runs backwards");
        for (int index = *first; index <= *last; ++index) names.push_back({std::to_string(index), index});
        if (names.size() > longest_gpu_list) throw refuse("the list is too long");
    }
    return names;
}

void check_gpu_list(std::string_view list) {
    parse_gpu_list(list);
}

VisibleDevices parse_visible_devices(std::string_view list, bool rocm) {
    VisibleDevices visible;
    const auto doubt = [&](const std::string& text) {
        if (visible.doubt.empty()) visible.doubt = text;
    };
    const std::vector<std::string_view> entries = list_entries(list);
    for (const std::string_view& entry : entries) {
        const std::string quoted = "'" + std::string(entry) + "'";
        std::string_view rest = entry;
        if (looks_like_uuid(entry)) {
            visible.names.push_back({std::string(entry), std::nullopt});
        } else if (const std::optional<int> index = take_index(rest); index && (!rocm || rest.empty())) {
            visible.names.push_back({std::to_string(*index), index});
            if (!rest.empty()) {
                doubt("CUDA reads " + quoted + " as " + std::to_string(*index) +
                      "; list each GPU, with commas between");
            }
        } else {
            if (&entry != &entries.back() || !means_no_gpu(entry)) {
                doubt(quoted + " is no index or UUID, and " + (rocm ? "ROCm" : "CUDA") +
                      " ignores the list from there on; correct it");
            }
            break;
        }
    }
    return visible;
}

std::string comma_list(const std::vector<std::string>& items) {
    std::string list;
    for (const std::string& item : items) list.append(list.empty() ? "" : ",").append(item);
    return list;
}

}  // namespace rankrun::placement
