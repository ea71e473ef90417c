#include "info/query/commands.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "info/query/search.hpp"
#include "info/query/views.hpp"
#include "io/console.hpp"
#include "job/values.hpp"
#include "job/wording.hpp"

namespace rankrun::info {
namespace {

using launcher::Query;
using launcher::QueryResult;

launcher::Time after(launcher::Duration time) {
    return launcher::Clock::now() + time;
}

void mention(const std::vector<std::string>& notes) {
    for (const std::string& note : notes)
        std::fprintf(stderr, "rankrun-info: %s\n", launcher::printable(note).c_str());
}

Wanted wanted_by(const QueryOptions& options) {
    if (options.pid != 0 && !options.job.empty()) throw Error("give either a job or --pid, not both");
    return {options.job, options.pid};
}

std::optional<launcher::Duration> parse_time(const char* option, const std::string& text,
                                             launcher::Duration most = launcher::Duration::max()) {
    if (text.empty()) return std::nullopt;
    const launcher::Duration time = launcher::parse_duration(option, text);
    if (time < std::chrono::seconds(1))
        throw Error(fmt::format("{} must be at least 1s, not '{}'", option, text));
    if (time > most)
        throw Error(
            fmt::format("{} can be at most {} here, not '{}'", option, launcher::duration_text(most), text));
    return time;
}

struct Request {
    Query query;
    FoundJob job;

    Request(Query::Kind kind, const QueryOptions& options)
        : query{.kind = kind, .all_threads = options.all_threads} {
        if (!options.ranks.empty()) query.ranks = launcher::RankList::parse("--ranks", options.ranks);
        if (kind == Query::Kind::signal) query.signal = launcher::parse_signal("signal", options.signal);
        query.length = parse_time("--for", options.length, launcher::kLongestLook).value_or(query.length);
        job = find_job(wanted_by(options));
        if (!job.has_launchers() && !query.samples() && kind != Query::Kind::ranks)
            throw Error(
                fmt::format("job {} has no launcher of rankrun's, so only ps, stacks and why work on it",
                            job.info.job_id));
        query.ranks.check("--ranks", job.info.ranks);
    }

    QueryResult query_once() {
        if (auto result = job.ask(query)) return std::move(*result);
        throw Error(fmt::format("job {} has ended", job.info.job_id));
    }
};

}  // namespace

void show_jobs(const QueryOptions& options) {
    const Search search = find_jobs(wanted_by(options));
    std::vector<launcher::admin::JobInfo> jobs;
    for (const FoundJob& job : search.jobs) jobs.push_back(job.info);
    const auto now =
        std::chrono::duration_cast<launcher::Duration>(std::chrono::system_clock::now().time_since_epoch());
    launcher::print(options.json ? jobs_json(jobs) : jobs_text(jobs, now));
    mention(search.notes);
}

void show_ranks(const QueryOptions& options) {
    Request request(Query::Kind::ranks, options);
    for (std::optional<QueryResult> result = request.query_once(); result;
         result = request.job.ask(request.query)) {
        winsize window{};
        const bool terminal = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
        std::string text = options.json ? ranks_json(*result) : ranks_table(*result, window.ws_col);
        if (options.goes_on && !options.json) text = terminal ? "\x1b[H\x1b[J" + text : text + '\n';
        launcher::print(text);
        mention(result->notes);
        if (!options.goes_on) return;
        request.job.pause(std::chrono::seconds(1));
    }
}

void show_stacks(const QueryOptions& options) {
    QueryResult result = Request(Query::Kind::stacks, options).query_once();
    if (result.groups.empty() && result.notes.empty()) result.notes = {"no rank runs at this moment"};
    launcher::print(options.json ? stacks_json(result) : launcher::stacks_text(result.groups, ""));
    mention(result.notes);
}

void show_tail(const QueryOptions& options) {
    Request request(options.goes_on ? Query::Kind::follow : Query::Kind::output, options);
    Tail tail;
    const auto show = [&tail](const QueryResult& result) {
        for (const launcher::RankText& text : result.output) launcher::print(tail.take(text));
        mention(result.notes);
    };
    if (!options.goes_on) return show(request.query_once());
    Line& line = *request.job.parts[0].line;
    while (!line.closed()) {
        request.job.send(request.query);
        for (const auto renewal = after(launcher::kFollowLease / 3); launcher::Clock::now() < renewal;) {
            const auto bytes = line.receive(renewal);
            if (!bytes) break;
            show(wire::decode<QueryResult>(*bytes));
        }
        launcher::print(tail.unfinished(line.closed()));
    }
}

bool explain_job(const QueryOptions& options) {
    const WhyOptions why{wanted_by(options), parse_time("--for", options.length),
                         parse_time("--hang-after", options.hang_after)};
    if (why.limit && why.hang_after > why.limit)
        throw Error("--hang-after is longer than --for, so no hang could be found");
    const std::optional<Diagnosis> diagnosis = options.goes_on ? watch_for_hang(why) : diagnose(why);
    if (!diagnosis) return true;
    launcher::print(options.json ? diagnosis_json(*diagnosis) : diagnosis_text(*diagnosis));
    mention(diagnosis->notes);
    const launcher::Verdict::Kind kind = diagnosis->verdict.kind;
    return kind != launcher::Verdict::Kind::hang && kind != launcher::Verdict::Kind::slow;
}

void send_signal(const QueryOptions& options) {
    const QueryResult result = Request(Query::Kind::signal, options).query_once();
    if (!result.notes.empty()) throw Error(result.notes[0]);
    if (result.signalled.empty()) throw Error("none of those ranks runs");
}

}  // namespace rankrun::info
