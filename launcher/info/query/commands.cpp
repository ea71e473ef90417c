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

struct Request {
    Query query;
    FoundJob job;

    Request(Query::Kind kind, const QueryOptions& options) : query{kind} {
        if (!options.ranks.empty()) query.ranks = launcher::RankList::parse("--ranks", options.ranks);
        if (kind == Query::Kind::signal) query.signal = launcher::parse_signal("signal", options.signal);
        job = find_job(options.job);
        query.ranks.check("--ranks", job.info.ranks);
    }

    void ask() const { job.line->send({job.info.job_id, query}); }

    /// Sends the query and waits for its result. Returns nothing if the job has ended.
    std::optional<QueryResult> try_to_query() const {
        ask();
        if (const auto bytes = job.line->receive(after(query.limit() + std::chrono::seconds(5))))
            return wire::decode<QueryResult>(*bytes);
        if (job.line->closed()) return std::nullopt;
        throw Error(fmt::format("job {} does not answer; its first launcher may be stopped or cut off",
                                job.info.job_id));
    }

    QueryResult query_once() const {
        if (auto result = try_to_query()) return std::move(*result);
        throw Error(fmt::format("job {} has ended", job.info.job_id));
    }
};

}  // namespace

void show_jobs(const QueryOptions& options) {
    const Search search = find_jobs("");
    std::vector<launcher::admin::JobInfo> jobs;
    for (const FoundJob& job : search.jobs) jobs.push_back(job.info);
    const auto now =
        std::chrono::duration_cast<launcher::Duration>(std::chrono::system_clock::now().time_since_epoch());
    launcher::print(options.json ? jobs_json(jobs) : jobs_text(jobs, now));
    mention(search.notes);
}

void show_ranks(const QueryOptions& options) {
    const Request request(Query::Kind::ranks, options);
    for (std::optional<QueryResult> result = request.query_once(); result; result = request.try_to_query()) {
        winsize window{};
        const bool terminal = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
        std::string text = options.json ? ranks_json(*result) : ranks_table(*result, window.ws_col);
        if (options.goes_on && !options.json) text = terminal ? "\x1b[H\x1b[J" + text : text + '\n';
        launcher::print(text);
        mention(result->notes);
        if (!options.goes_on) return;
        request.job.line->receive(after(std::chrono::seconds(1)));  // pause; returns early if the job ends
    }
}

void show_stacks(const QueryOptions& options) {
    QueryResult result = Request(Query::Kind::stacks, options).query_once();
    if (result.groups.empty() && result.notes.empty()) result.notes = {"no rank runs at this moment"};
    launcher::print(options.json ? stacks_json(result) : launcher::stacks_text(result.groups, ""));
    mention(result.notes);
}

void show_tail(const QueryOptions& options) {
    const Request request(options.goes_on ? Query::Kind::follow : Query::Kind::output, options);
    Tail tail;
    const auto show = [&tail](const QueryResult& result) {
        for (const launcher::RankText& text : result.output) launcher::print(tail.take(text));
        mention(result.notes);
    };
    if (!options.goes_on) return show(request.query_once());
    while (!request.job.line->closed()) {
        request.ask();
        for (const auto renewal = after(launcher::kFollowLease / 3); launcher::Clock::now() < renewal;) {
            const auto bytes = request.job.line->receive(renewal);
            if (!bytes) break;
            show(wire::decode<QueryResult>(*bytes));
        }
        launcher::print(tail.unfinished(request.job.line->closed()));
    }
}

void send_signal(const QueryOptions& options) {
    const QueryResult result = Request(Query::Kind::signal, options).query_once();
    if (!result.notes.empty()) throw Error(result.notes[0]);
    if (result.signalled.empty()) throw Error("none of those ranks runs");
}

}  // namespace rankrun::info
