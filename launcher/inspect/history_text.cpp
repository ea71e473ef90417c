// A history as tables.

#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "inspect/history.hpp"
#include "io/table.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMostHostsWithFigures = 12;

info::Row row_of(const History::Run& run) {
    const auto seconds = [](std::optional<double> value) {
        return value ? fmt::format("{:.2f} s", *value) : "";
    };
    const auto bytes = [](std::optional<std::int64_t> value) { return value ? bytes_text(*value) : ""; };
    return {(run.id.job > 0 ? fmt::format("{}/", run.id.job) : "") + std::to_string(run.id.rank),
            run.host,
            run.attempt > 0 ? std::to_string(run.attempt) : "",
            run.gpus,
            run.cpus,
            run.numa,
            run.nics,
            seconds(run.wall),
            seconds(run.user),
            seconds(run.system),
            bytes(run.rss_bytes),
            bytes(run.gpu_bytes),
            run.code ? std::to_string(*run.code) : "",
            run.failure.substr(0, run.failure.find(':'))};
}

void drop_empty_columns(std::vector<info::Row>& rows) {
    for (auto column = std::ssize(rows[0]) - 1; column >= 0; --column) {
        if (std::any_of(rows.begin() + 1, rows.end(),
                        [column](const info::Row& row) { return !row[column].empty(); }))
            continue;
        for (info::Row& row : rows) row.erase(row.begin() + column);
    }
}

std::string pair_cell(const History& history, const std::string& first, const std::string& second,
                      bool brief) {
    const auto* const found = first == second ? nullptr : history.result_of(first, second);
    if (found == nullptr) return brief ? " " : "";
    const std::optional<double> value = found->second.value;
    const bool poor = history.poor.contains(found->first);
    if (brief) return !value ? "X" : poor ? "*" : ".";
    return !value ? "failed" : figure_text(*value) + (poor ? "*" : "");
}

}  // namespace

std::string figure_text(double value) {
    const double size = std::abs(value);
    return size >= 100 && size < 1e12 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string ending_text(const History& history) {
    const double seconds = history.end - history.start;
    if (!history.code) return fmt::format("unknown: the report stops after {:.2f} s", seconds);
    return fmt::format("with code {} after {:.2f} s{}", *history.code, seconds,
                       history.detail.empty() ? "" : ": " + history.detail);
}

std::string ranks_table(const History& history, const std::string& indent) {
    std::vector<const History::Run*> runs;
    for (const History::Run& run : history.runs) runs.push_back(&run);
    std::stable_sort(runs.begin(), runs.end(), [](auto* a, auto* b) { return a->id < b->id; });
    std::vector<info::Row> rows{{"RANK", "HOST", "ATTEMPT", "GPUS", "CPUS", "NUMA", "NICS", "WALL", "USER",
                                 "SYSTEM", "MEMORY", "GPU MEMORY", "CODE", "FAILED"}};
    const bool restarted = std::any_of(runs.begin(), runs.end(), [](auto* run) { return run->attempt > 0; });
    for (const History::Run* const run : runs) {
        rows.push_back(row_of(*run));
        if (restarted) rows.back()[2] = std::to_string(run->attempt);
    }
    drop_empty_columns(rows);
    std::string text;
    for (const std::string& line : os::split(info::aligned(rows), '\n')) text += indent + line + '\n';
    return text;
}

std::string pairs_table(const History& history) {
    const bool brief = history.hosts.size() > kMostHostsWithFigures;
    std::vector<info::Row> rows{{"HOST"}};
    if (brief) rows[0].emplace_back("WITH EACH, IN THE SAME ORDER");
    for (const std::string& first : history.hosts) {
        if (!brief) rows[0].push_back(first);
        info::Row& row = rows.emplace_back(info::Row{first});
        for (const std::string& second : history.hosts) {
            if (!brief || row.size() == 1) row.emplace_back();
            row.back() += pair_cell(history, first, second, brief);
        }
    }
    return info::aligned(rows) +
           fmt::format("{}; {} is better{}. * is poor{}.\n",
                       history.metric.empty() ? "Seconds of run time" : "By --metric",
                       history.lower_is_better ? "lower" : "higher",
                       history.typical ? ", and " + figure_text(*history.typical) + " typical" : "",
                       brief ? ", X failed" : "");
}

}  // namespace rankrun::launcher
