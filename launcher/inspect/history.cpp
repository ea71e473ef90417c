#include "inspect/history.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "io/table.hpp"
#include "job/secrets.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/json_values.hpp"

namespace rankrun::launcher {
namespace {

// Reads the fields of one report line. A key that is missing or has an unexpected type counts as unknown.
class Fields {
public:
    explicit Fields(info::Json line) : line_(std::move(line)) {}

    template <class Number>
    std::optional<Number> number(const char* key) const {
        constexpr double kLargest = std::is_same_v<Number, int> ? 2e9 : 9e18;
        const info::Json& value = at(key);
        if (!value.is_number() || std::abs(value.get<double>()) > kLargest) return std::nullopt;
        return value.get<Number>();
    }
    std::string text(const char* key) const { return text_of(at(key)); }
    std::vector<std::string> texts(const char* key) const { return texts_of(at(key)); }
    const info::Json& at(const char* key) const {
        static const info::Json none;
        const auto found = line_.find(key);
        return found == line_.end() ? none : *found;
    }

    static std::string text_of(const info::Json& value) {
        if (!value.is_string()) return value.is_number() ? value.dump() : "";
        std::string text = value;
        std::replace_if(
            text.begin(), text.end(), [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
        return printable(text);
    }
    static std::vector<std::string> texts_of(const info::Json& list) {
        std::vector<std::string> texts;
        for (const auto& item : list.items()) texts.push_back(text_of(item.value()));
        return texts;
    }

private:
    info::Json line_;
};

void take_start(History& history, const Fields& line) {
    // A requeued comparison begins anew, and the verdict on its earlier nodes becomes an event.
    if (!history.hosts.empty() && history.code)
        history.moments.push_back({history.end, "before the requeue", history.detail});
    history.pairs.clear();
    history.poor.clear();
    history.suspects.clear();
    history.typical.reset();
    history.code.reset();
    history.job_id = line.text("job_id");
    history.slurm_job_id = line.text("slurm_job_id");
    history.command = os::join(masked(line.texts("command")), " ");
    history.cwd = line.text("cwd");
    history.options = os::join(masked(line.texts("options")), " ");
    history.default_options = os::join(masked(line.texts("default_options")), " ");
    history.of_nodes = line.text("event") == "nodes_started";
    std::vector<std::string> versions;
    for (const auto& item : line.at("versions").items()) {
        if (item.value().is_string())
            versions.push_back(printable(item.key()) + ' ' + Fields::text_of(item.value()));
    }
    history.versions = os::join(versions, ", ");
    history.hosts = line.texts("hosts");
    if (history.hosts.size() > kMaxComparedNodes)
        throw Error(fmt::format("the report compares more than {} nodes", kMaxComparedNodes));
    history.metric = line.text("metric");
    history.lower_is_better = line.at("lower_is_better") == true;
}

void take_rank_event(History& history, const std::string& event, const Fields& line) {
    const ProcId id{line.number<int>("job").value_or(0), line.number<int>("rank").value_or(0)};
    if (event == "rank_started" || !history.latest.contains(id)) {
        if (const auto before = history.latest.find(id);
            before != history.latest.end() && !history.runs[before->second].end)
            history.runs[before->second].end = history.end;
        history.latest[id] = history.runs.size();
        history.runs.push_back({.id = id,
                                .attempt = line.number<int>("attempt").value_or(0),
                                .host = line.text("host"),
                                .gpus = line.text("gpus"),
                                .cpus = line.text("cpus"),
                                .numa = os::join(line.texts("numa"), ","),
                                .nics = os::join(line.texts("nics"), ","),
                                .start = history.end,
                                .is_service = line.at("service") == true});
    }
    History::Run& run = history.runs[history.latest[id]];
    if (event == "rank_exited") {
        run.end = history.end;
        run.code = line.number<int>("code");
        run.wall = line.number<double>("wall_seconds").value_or(*run.end - run.start);
        run.user = line.number<double>("user_seconds");
        run.system = line.number<double>("system_seconds");
        run.rss_bytes = line.number<std::int64_t>("max_rss_bytes");
        run.gpu_bytes = line.number<std::int64_t>("max_gpu_bytes");
    } else if (event == "rank_failed") {
        run.failure = line.text("reason") + ": " + line.text("detail");
        run.end = run.end.value_or(history.end);  // a rank that was lost with its node has no exit event
    }
}

void take_pair(History& history, const Fields& line) {
    const std::vector<std::string> hosts =
        history.of_nodes ? std::vector(2, line.text("host")) : line.texts("hosts");
    if (hosts.size() != 2) return;
    const History::PairResult result{line.number<int>("code").value_or(0), line.number<double>("value")};
    History::PairResult& best = history.pairs.try_emplace({hosts[0], hosts[1]}, result).first->second;
    if (result.value && (!best.value || (*result.value < *best.value) == history.lower_is_better)) {
        best.code = result.code;
        best.value = result.value;
    }
    best.tries.push_back(result.value ? figure_text(*result.value) : "failed");
}

void take_verdict(History& history, const Fields& line) {
    history.suspects = line.texts("suspects");
    history.typical = line.number<double>("typical");
    for (const std::string& host : history.suspects) history.poor.emplace(host, host);
    for (const auto& item : line.at("poor").items()) {
        const std::vector<std::string> hosts = Fields::texts_of(item.value());
        if (hosts.size() == 2) history.poor.emplace(hosts[0], hosts[1]);
    }
}

std::string label_of(const std::string& event, const Fields& line) {
    if (event == "job_restarted") return "attempt " + line.text("attempt");
    if (event == "epoch") return "epoch " + line.text("epoch");
    if (event == "job_started" && line.number<int>("requeues") > 0) return "requeue " + line.text("requeues");
    if (event == "node_dropped" || event == "node_joined") return line.text("host") + ' ' + event.substr(5);
    if (event == "stacks") return "stacks shown";
    if (event == "gpu_failed" || event == "gpu_healed")
        return fmt::format("GPU {} on {} {}", line.text("gpu"), line.text("host"), event.substr(4));
    return "";
}

constexpr std::size_t kMaxHostsWithFigures = 12;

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
            run.failure.substr(0, run.failure.find(':')),
            run.is_service ? "yes" : ""};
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
    const auto* const found = history.result_of(first, second);
    if (found == nullptr) return brief ? " " : "";
    const std::optional<double> value = found->second.value;
    const bool poor = history.poor.contains(found->first);
    if (brief) return !value ? "X" : poor ? "*" : ".";
    return !value ? "failed" : figure_text(*value) + (poor ? "*" : "");
}

std::vector<info::Row> rows_of_pairs(const History& history, bool brief) {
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
    return rows;
}

std::vector<info::Row> rows_of_nodes(const History& history) {
    std::vector<info::Row> rows{{"HOST", "VALUE", "TRIES"}};
    for (const std::string& host : history.hosts) {
        const auto* const found = history.result_of(host, host);
        const bool was_retested = found != nullptr && found->second.tries.size() > 1;
        rows.push_back({host, pair_cell(history, host, host, /*brief=*/false),
                        was_retested ? os::join(found->second.tries, ", ") : ""});
    }
    drop_empty_columns(rows);
    return rows;
}

}  // namespace

bool History::read_line(std::string_view text) {
    const auto shallow = [](int depth, auto /*event*/, auto& /*value*/) { return depth < 8; };
    const Fields line(info::Json::parse(text, shallow, false));
    const std::string event = line.text("event");
    const auto time = line.number<double>("time");
    if (event.empty() || !time) return false;
    if (line.number<int>("version") > 1)
        throw Error(
            fmt::format("the report is of version {}, which needs a later rankrun", line.text("version")));
    if (start == 0) start = *time;
    end = std::max({start, end, *time});

    if (os::matches(event, {"job_started", "pairs_started", "nodes_started"})) take_start(*this, line);
    if (event == "rank_started" || event == "rank_exited" || event == "rank_failed")
        take_rank_event(*this, event, line);
    if (event == "pair" || event == "node") take_pair(*this, line);
    if (event == "pairs_ended" || event == "nodes_ended") take_verdict(*this, line);
    if (os::matches(event, {"job_ended", "pairs_ended", "nodes_ended"})) {
        code = line.number<int>("code");
        detail = line.text("detail");
    }
    if (std::string label = label_of(event, line); !label.empty())
        moments.push_back({end, std::move(label), line.text("detail")});
    return true;
}

const std::pair<const History::Pair, History::PairResult>* History::result_of(
    const std::string& first, const std::string& second) const {
    auto found = pairs.find({first, second});
    if (found == pairs.end()) found = pairs.find({second, first});
    return found == pairs.end() ? nullptr : &*found;
}

// The functions below format a history as text.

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
    std::ranges::stable_sort(runs, [](auto* a, auto* b) { return a->id < b->id; });
    std::vector<info::Row> rows{{"RANK", "HOST", "ATTEMPT", "GPUS", "CPUS", "NUMA", "NICS", "WALL", "USER",
                                 "SYSTEM", "MEMORY", "GPU MEMORY", "CODE", "FAILED", "SERVICE"}};
    const bool restarted = std::ranges::any_of(runs, [](auto* run) { return run->attempt > 0; });
    for (const History::Run* const run : runs) {
        rows.push_back(row_of(*run));
        if (restarted) rows.back()[2] = std::to_string(run->attempt);
    }
    drop_empty_columns(rows);
    std::string text;
    for (const std::string& line : os::split(info::aligned(rows), '\n')) text += indent + line + '\n';
    return text;
}

std::string comparison_table(const History& history) {
    const bool brief = !history.of_nodes && history.hosts.size() > kMaxHostsWithFigures;
    const std::vector<info::Row> rows =
        history.of_nodes ? rows_of_nodes(history) : rows_of_pairs(history, brief);
    return info::aligned(rows) +
           fmt::format("{}; {} is better{}. * is poor{}.\n",
                       history.metric.empty() ? "Seconds of run time" : "By --metric",
                       history.lower_is_better ? "lower" : "higher",
                       history.typical ? ", and " + figure_text(*history.typical) + " typical" : "",
                       brief ? ", X failed" : "");
}

}  // namespace rankrun::launcher
