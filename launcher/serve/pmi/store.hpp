// One launcher's copy of a job's PMI keys.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "job/layout.hpp"

namespace rankrun::launcher {

constexpr std::size_t kLongestPmiKey = 64;
constexpr std::size_t kLongestPmiValue = 1024;

class PmiStore {
public:
    explicit PmiStore(const Layout& layout);

    /// False if either is too long, or once this launcher's ranks have put more than the store may hold.
    bool put(const std::string& key, const std::string& value);
    const std::string* get(std::string_view key) const;

    /// Keys and values in turn: those put here that not every launcher has yet, and those that a barrier
    /// brought.
    std::vector<std::string> share(bool with_all);
    void merge(const std::vector<std::string>& pairs);

private:
    std::map<std::string, std::string, std::less<>> values_;
    std::vector<std::string> new_;
    std::size_t bytes_put_ = 0;
};

}  // namespace rankrun::launcher
