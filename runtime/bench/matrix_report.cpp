// Prints the matrix test's result as JSON Lines, or as a table followed by the hosts that seem slow.

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "report.hpp"

namespace rankrun::bench {
namespace {

double rate_of(const Matrix& matrix, const Direction& direction) {
    return static_cast<double>(matrix.bytes) / direction.usec;
}

// Returns the findings to print. A host is blamed if most directions from it to other hosts, or most
// directions from other hosts to it, are slow.
std::vector<std::string> findings_in(const Matrix& matrix) {
    struct Tally {
        int all = 0, slow = 0;
    };
    using End = std::pair<std::string, std::string>;
    std::map<End, Tally> tallies;
    const auto ends_of = [&matrix](const Direction& each) {
        return std::array{End{matrix.hosts[each.from], "sends"}, End{matrix.hosts[each.to], "receives"}};
    };
    for (const Direction& each : matrix.directions) {
        if (matrix.hosts[each.from] == matrix.hosts[each.to]) continue;
        for (const End& end : ends_of(each))
            tallies[end] = {tallies[end].all + 1, tallies[end].slow + each.outlier};
    }
    const std::set<std::string> hosts(matrix.hosts.begin(), matrix.hosts.end());
    const auto at_fault = [&](const End& end) {
        return hosts.size() > 2 && tallies[end].slow * 2 > tallies[end].all;
    };
    std::vector<std::string> findings;
    for (const auto& [end, tally] : tallies) {
        if (at_fault(end)) findings.push_back(fmt::format("{} {} slowly", end.first, end.second));
    }
    for (const Direction& each : matrix.directions) {
        const auto ends = ends_of(each);
        if (each.outlier == 0 || (ends[0].first != ends[1].first && (at_fault(ends[0]) || at_fault(ends[1]))))
            continue;
        findings.push_back(fmt::format("rank {} on {} sends slowly to rank {} on {}", each.from,
                                       ends[0].first, each.to, ends[1].first));
    }
    if (findings.empty()) findings.emplace_back("no direction stands out");
    return findings;
}

void print_table(const Matrix& matrix) {
    const int size = static_cast<int>(matrix.hosts.size());
    std::size_t width = 4;
    for (const std::string& host : matrix.hosts) width = std::max(width, host.size());
    print_line(
        fmt::format("# MB/s from each row's rank to each column's, in messages of {} bytes", matrix.bytes));
    print_line("# * is under half of the median, and ! arrived wrong");
    std::string line = fmt::format("# Rank  {:{}}", "Host", width);
    for (int to = 0; to < size; ++to) line += fmt::format("{:9} ", to);
    print_line(line);
    auto next = matrix.directions.begin();
    for (int from = 0; from < size; ++from) {
        line = fmt::format("{:6}  {:{}}", from, matrix.hosts[from], width);
        for (int to = 0; to < size; ++to) {
            line += to == from ? fmt::format("{:>9} ", "-")
                               : fmt::format("{:9.1f}{}", rate_of(matrix, *next),
                                             next->verified == 0  ? '!'
                                             : next->outlier != 0 ? '*'
                                                                  : ' ');
            if (to != from) ++next;
        }
        print_line(line);
    }
    for (const std::string& finding : findings_in(matrix)) print_line("# " + finding);
}

}  // namespace

void print_matrix(const Settings& settings, const Matrix& matrix) {
    if (!settings.json) return print_table(matrix);
    for (const Direction& each : matrix.directions) {
        const nlohmann::ordered_json line{{"test", settings.test},
                                          {"from", each.from},
                                          {"to", each.to},
                                          {"from_host", matrix.hosts[each.from]},
                                          {"to_host", matrix.hosts[each.to]},
                                          {"bytes", matrix.bytes},
                                          {"usec", std::round(each.usec * 1e4) / 1e4},
                                          {"mb_per_s", std::round(rate_of(matrix, each) * 1e4) / 1e4},
                                          {"verified", each.verified != 0},
                                          {"outlier", each.outlier != 0}};
        print_line(line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    }
}

}  // namespace rankrun::bench
