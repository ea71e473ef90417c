// One launcher's copy of a job's PMI key-value store.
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

    /// Returns false if the key or the value is too long, or if this launcher's ranks have exceeded the
    /// store's size limit.
    bool put(const std::string& key, const std::string& value);
    const std::string* get(std::string_view key) const;

    /// share() returns the local entries that not every launcher has yet, and merge() adds the entries that a
    /// barrier brought. Both use a list of alternating keys and values.
    std::vector<std::string> share(bool with_all);
    void merge(const std::vector<std::string>& pairs);

private:
    std::map<std::string, std::string, std::less<>> values_;
    std::vector<std::string> new_;
    std::size_t bytes_put_ = 0;
};

}  // namespace rankrun::launcher
