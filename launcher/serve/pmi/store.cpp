#include "serve/pmi/store.hpp"

#include <fmt/core.h>
#include <utility>

namespace rankrun::launcher {
namespace {

// Returns the value of PMI_process_mapping, which tells MPICH which ranks share memory. It is a list of runs
// of (first node, number of nodes, ranks on each). An empty value means that the mapping is unknown.
std::string process_mapping(const Layout& layout) {
    struct Run {
        int first, nodes, each;
    };
    std::vector<int> nodes(static_cast<std::size_t>(layout.ranks));
    for (const NodeAssignment& node : layout.nodes) {
        for (const int rank : node.all_ranks()) nodes.at(static_cast<std::size_t>(rank)) = node.node_rank;
    }
    std::vector<Run> blocks;
    for (const int node : nodes) {
        if (blocks.empty() || blocks.back().first != node) blocks.push_back({node, 1, 0});
        ++blocks.back().each;
    }
    std::string text = "(vector";
    for (std::size_t i = 0; i < blocks.size();) {
        Run run = blocks[i];
        while (++i < blocks.size() && blocks[i].each == run.each && blocks[i].first == run.first + run.nodes)
            ++run.nodes;
        text += fmt::format(",({},{},{})", run.first, run.nodes, run.each);
    }
    return text.size() + 1 < kLongestPmiValue ? text + ')' : "";
}

}  // namespace

PmiStore::PmiStore(const Layout& layout) {
    values_["PMI_process_mapping"] = process_mapping(layout);
}

bool PmiStore::put(const std::string& key, const std::string& value) {
    constexpr std::size_t kOverhead = 128, kStoreLimit = std::size_t{256} << 20;
    if (key.size() > kLongestPmiKey || value.size() > kLongestPmiValue) return false;
    bytes_put_ += key.size() + value.size() + kOverhead;
    if (bytes_put_ > kStoreLimit) return false;
    values_[key] = value;
    new_.push_back(key);
    new_.push_back(value);
    return true;
}

const std::string* PmiStore::get(std::string_view key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : &found->second;
}

std::vector<std::string> PmiStore::share(bool with_all) {
    return with_all ? std::exchange(new_, {}) : new_;
}

void PmiStore::merge(const std::vector<std::string>& pairs) {
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) values_[pairs[i]] = pairs[i + 1];
}

}  // namespace rankrun::launcher
