#include "info/query/views.hpp"

#include <fmt/core.h>

#include "inspect/groups_json.hpp"
#include "io/table.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"
#include "ranks/json_values.hpp"

namespace rankrun::info {
namespace {

using launcher::printable;

std::string one_object(const char* key, const Json& items, const std::vector<std::string>& notes) {
    Json all{{"version", 1}, {key, items}};
    if (!notes.empty()) all["notes"] = notes;
    return json_line(all);
}

double in_seconds(launcher::Duration duration) {
    return std::chrono::duration<double>(duration).count();
}

std::string age_text(launcher::Duration age) {
    const long long seconds = std::max<long long>(age.count() / 1000, 0), minutes = seconds / 60;
    if (minutes == 0) return fmt::format("{}s", seconds);
    return minutes < 60 ? fmt::format("{}m{:02}s", minutes, seconds % 60)
                        : fmt::format("{}h{:02}m", minutes / 60, minutes % 60);
}

std::string short_name(launcher::ProcId id) {
    return id.job > 0 ? fmt::format("{}:{}", id.job, id.rank) : std::to_string(id.rank);
}

std::string tagged(launcher::ProcId id, std::string_view line) {
    return fmt::format("[{}] {}\n", short_name(id), printable(line));
}

}  // namespace

std::string jobs_text(const std::vector<launcher::admin::JobInfo>& jobs, launcher::Duration now) {
    constexpr std::size_t kLongestCommand = 100;
    std::vector<Row> rows{{"JOB", "SLURM", "RANKS", "NODES", "AGE", "COMMAND"}};
    for (const auto& job : jobs) {
        rows.push_back({job.job_id, job.slurm_job_id, std::to_string(job.ranks), std::to_string(job.nodes),
                        age_text(now - job.started),
                        launcher::shortened(printable(os::join(job.command, " ")), kLongestCommand)});
    }
    return aligned(rows);
}

std::string jobs_json(const std::vector<launcher::admin::JobInfo>& jobs) {
    Json items = Json::array();
    for (const auto& job : jobs) {
        items.push_back({{"job_id", job.job_id},
                         {"slurm_job_id", or_null(job.slurm_job_id)},
                         {"ranks", job.ranks},
                         {"nodes", job.nodes},
                         {"command", job.command},
                         {"started", in_seconds(job.started)}});
    }
    return one_object("jobs", items, {});
}

std::string ranks_table(const launcher::QueryResult& result, std::size_t width) {
    const bool gpus = std::ranges::any_of(result.ranks, [](const auto& rank) { return !rank.gpus.empty(); });
    const bool sees_output =
        std::ranges::any_of(result.ranks, [](const auto& rank) { return rank.silent.has_value(); });
    std::vector<Row> rows{{"RANK", "HOST", "PID", "STATE", "CPU", "MEMORY", "GPUS", "GPU USE", "GPU MEMORY",
                           "NCCL RAS", "SILENT", "LAST LINE"}};
    for (const launcher::RankView& rank : result.ranks) {
        const auto if_running = [&rank](const std::string& text) { return rank.pid > 0 ? text : ""; };
        rows.push_back({short_name(rank.id), printable(rank.host), if_running(std::to_string(rank.pid)),
                        rank.state, if_running(fmt::format("{}%", rank.cpu_percent)),
                        if_running(launcher::bytes_text(rank.rss_bytes)), rank.gpus,
                        rank.gpu_percent ? fmt::format("{}%", *rank.gpu_percent) : "",
                        rank.gpu_bytes ? launcher::bytes_text(*rank.gpu_bytes) : "",
                        printable(rank.ras_address), rank.silent ? if_running(age_text(*rank.silent)) : "",
                        rank.last_line});
    }
    for (Row& row : rows) {
        if (!gpus) row.erase(row.end() - 6, row.end() - 2);
        if (!sees_output) row.resize(row.size() - 2);
    }
    if (width <= 3) return aligned(rows);
    std::string text;
    for (const std::string& line : os::split(aligned(rows), '\n'))
        text += (line.size() > width ? launcher::shortened(line, width - 3) : line) + '\n';
    return text;
}

std::string ranks_json(const launcher::QueryResult& result) {
    Json items = Json::array();
    for (const launcher::RankView& rank : result.ranks) {
        items.push_back({{"rank", rank.id.rank},
                         {"host", rank.host},
                         {"pid", rank.pid > 0 ? Json(rank.pid) : Json()},
                         {"state", rank.state},
                         {"cpu_percent", rank.cpu_percent},
                         {"rss_bytes", rank.rss_bytes},
                         {"gpus", rank.gpus},
                         {"gpu_percent", or_null(rank.gpu_percent)},
                         {"gpu_bytes", or_null(rank.gpu_bytes)},
                         {"silent_seconds", rank.silent ? Json(in_seconds(*rank.silent)) : Json()},
                         {"last_line", rank.last_line},
                         {"nccl_ras", or_null(rank.ras_address)}});
        if (rank.id.job > 0) items.back()["job"] = rank.id.job;
    }
    return one_object("ranks", items, result.notes);
}

std::string stacks_json(const launcher::QueryResult& result) {
    return one_object("groups", result.groups, result.notes);
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
    constexpr std::size_t kMaxGroups = 8;
    std::string text = diagnosis.verdict.headline() + '\n';
    std::vector<launcher::StackGroup> groups = diagnosis.stacks;
    groups.resize(std::min(groups.size(), kMaxGroups));
    text += launcher::stacks_text(groups, "    ");
    if (diagnosis.stacks.size() > kMaxGroups)
        text +=
            fmt::format("    `rankrun-info stacks` shows {} more.\n", diagnosis.stacks.size() - kMaxGroups);
    for (const std::string& sentence : diagnosis.verdict.evidence) text += "    " + sentence + '\n';
    return text;
}

std::string diagnosis_json(const Diagnosis& diagnosis) {
    constexpr std::array kNames{"healthy", "slow", "hang", "unknown"};
    const launcher::Verdict& verdict = diagnosis.verdict;
    std::vector<int> ranks;
    for (const launcher::ProcId id : verdict.ranks) ranks.push_back(id.rank);
    std::vector<std::string> evidence{verdict.headline()};
    evidence.insert(evidence.end(), verdict.evidence.begin(), verdict.evidence.end());
    evidence.insert(evidence.end(), diagnosis.notes.begin(), diagnosis.notes.end());
    return json_line({{"version", 1},
                      {"verdict", kNames.at(static_cast<std::size_t>(verdict.kind))},
                      {"ranks", ranks},
                      {"evidence", evidence},
                      {"groups", diagnosis.stacks}});
}

std::string Tail::take(const launcher::RankText& text) {
    constexpr std::size_t kRecentLines = 10, kLongestLine = 65536;
    std::string& rest = rests_[{text.id, text.stream}];
    rest += text.bytes;
    if ((text.stream == 0 || rest.size() - (rest.rfind('\n') + 1) > kLongestLine) && !rest.ends_with('\n'))
        rest += '\n';
    std::vector<std::string> lines;
    std::size_t start = 0;
    for (std::size_t end = 0; (end = rest.find('\n', start)) != std::string::npos; start = end + 1)
        lines.push_back(tagged(text.id, std::string_view(rest).substr(start, end - start)));
    rest.erase(0, start);
    if (text.stream == 0 && lines.size() > kRecentLines)
        lines.erase(lines.begin(), lines.end() - kRecentLines);
    return os::join(lines, "");
}

std::string Tail::unfinished(bool all) {
    std::string lines;
    for (auto& [source, rest] : rests_) {
        if (!rest.empty() && (all || rest.find('\r') != std::string::npos))
            lines += tagged(source.first, std::exchange(rest, {}));
    }
    return lines;
}

}  // namespace rankrun::info
