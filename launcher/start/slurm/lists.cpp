#include "start/slurm/lists.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <climits>

#include "os/environment.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

// Expands "07-09,12" to 07, 08, 09 and 12. Returns an empty list if the text is malformed.
std::vector<std::string> expand_numbers(std::string_view ranges) {
    std::vector<std::string> numbers;
    for (const std::string& range : os::split(ranges, ',')) {
        const std::string first = range.substr(0, range.find('-'));
        const auto from = os::parse_integer(first);
        const auto to = first == range ? from : os::parse_integer(range.substr(first.size() + 1));
        if (!from || !to || *to < *from || *to - *from + numbers.size() >= kLongestSlurmList) return {};
        for (long long i = 0; i <= *to - *from; ++i)
            numbers.push_back(fmt::format("{:0{}}", *from + i, first.size()));
    }
    return numbers;
}

}  // namespace

std::vector<std::string> expand_hosts(std::string_view list) {
    std::vector<std::string> hosts;
    std::vector<std::string> names{""};  // the expansions of the current entry so far
    for (std::size_t at = 0; at <= list.size(); ++at) {
        if (at == list.size() || list[at] == ',' || std::isspace(static_cast<unsigned char>(list[at])) != 0) {
            if (!names.front().empty()) hosts.insert(hosts.end(), names.begin(), names.end());
            names = {""};
            continue;
        }
        std::vector<std::string> endings{std::string(1, list[at])};
        if (list[at] == '[') {
            const auto close = list.find(']', at);
            endings =
                expand_numbers(close == std::string_view::npos ? "" : list.substr(at + 1, close - at - 1));
            at = close;
        }
        if (endings.empty() || hosts.size() + names.size() * endings.size() > kLongestSlurmList) {
            throw Error(fmt::format("'{}' is not a list of up to {} nodes, such as node[1-4],node7", list,
                                    kLongestSlurmList));
        }
        std::vector<std::string> longer;
        for (const std::string& name : names) {
            for (const std::string& ending : endings) longer.push_back(name + ending);
        }
        names = std::move(longer);
    }
    return hosts;
}

std::vector<int> expand_counts(std::string_view list) {
    std::vector<int> counts;
    for (const std::string& entry : os::split(list, ',')) {
        const auto open = entry.find("(x");
        const auto count = os::parse_integer(entry.substr(0, open));
        const auto times = open == std::string::npos
                               ? 1
                               : os::parse_integer(entry.substr(open + 2, entry.size() - open - 3));
        if (!count || *count < 0 || *count > INT_MAX || times < 1 ||
            *times + counts.size() > kLongestSlurmList)
            return {};
        counts.insert(counts.end(), static_cast<std::size_t>(*times), static_cast<int>(*count));
    }
    return counts;
}

std::string compress_counts(const std::vector<int>& counts) {
    std::vector<std::string> runs;
    for (auto run = counts.begin(); run != counts.end();) {
        const auto end = std::find_if(run, counts.end(), [&run](int count) { return count != *run; });
        runs.push_back(end - run == 1 ? std::to_string(*run) : fmt::format("{}(x{})", *run, end - run));
        run = end;
    }
    return os::join(runs, ",");
}

}  // namespace rankrun::launcher
