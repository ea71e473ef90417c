#include "info/look/commands.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "info/look/search.hpp"
#include "info/look/views.hpp"
#include "job/values.hpp"
#include "job/wording.hpp"
#include "start/run.hpp"

namespace rankrun::info {
namespace {

using launcher::Inquiry;
using launcher::Sight;

launcher::Time after(launcher::Duration time) {
    return launcher::Clock::now() + time;
}

void mention(const std::vector<std::string>& notes) {
    for (const std::string& note : notes)
        std::fprintf(stderr, "rankrun-info: %s\n", launcher::printable(note).c_str());
}

struct Visit {
    Inquiry inquiry;
    FoundJob job;

    Visit(Inquiry::Kind kind, const LookOptions& options) : inquiry{kind} {
        if (!options.ranks.empty()) inquiry.ranks = launcher::RankList::parse("--ranks", options.ranks);
        if (kind == Inquiry::Kind::signal) inquiry.signal = launcher::parse_signal("signal", options.signal);
        job = find_job(options.job);
        inquiry.ranks.check("--ranks", job.card.ranks);
    }

    void ask() const { job.line->send({job.card.job_id, inquiry}); }

    /// Nothing if the job has ended.
    std::optional<Sight> try_to_look() const {
        ask();
        if (const auto bytes = job.line->receive(after(inquiry.limit() + std::chrono::seconds(5))))
            return wire::decode<Sight>(*bytes);
        if (job.line->closed()) return std::nullopt;
        throw Error(fmt::format("job {} does not answer; its first launcher may be stopped or cut off",
                                job.card.job_id));
    }

    Sight look() const {
        if (auto sight = try_to_look()) return std::move(*sight);
        throw Error(fmt::format("job {} has ended", job.card.job_id));
    }
};

}  // namespace

void show_jobs(const LookOptions& options) {
    const Search search = find_jobs("");
    std::vector<launcher::door::Card> cards;
    for (const FoundJob& job : search.jobs) cards.push_back(job.card);
    const auto now =
        std::chrono::duration_cast<launcher::Duration>(std::chrono::system_clock::now().time_since_epoch());
    launcher::print(options.json ? jobs_json(cards) : jobs_text(cards, now));
    mention(search.notes);
}

void show_ranks(const LookOptions& options) {
    const Visit visit(Inquiry::Kind::ranks, options);
    for (std::optional<Sight> sight = visit.look(); sight; sight = visit.try_to_look()) {
        winsize window{};
        const bool terminal = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
        std::string text = options.json ? ranks_json(*sight) : ranks_table(*sight, window.ws_col);
        if (options.goes_on && !options.json) text = terminal ? "\x1b[H\x1b[J" + text : text + '\n';
        launcher::print(text);
        mention(sight->notes);
        if (!options.goes_on) return;
        visit.job.line->receive(after(std::chrono::seconds(1)));  // which ends early with the job
    }
}

void show_stacks(const LookOptions& options) {
    Sight sight = Visit(Inquiry::Kind::stacks, options).look();
    if (sight.groups.empty() && sight.notes.empty()) sight.notes = {"no rank runs at this moment"};
    launcher::print(options.json ? stacks_json(sight) : launcher::stacks_text(sight.groups, ""));
    mention(sight.notes);
}

void show_tail(const LookOptions& options) {
    const Visit visit(options.goes_on ? Inquiry::Kind::follow : Inquiry::Kind::output, options);
    Tail tail;
    const auto show = [&tail](const Sight& sight) {
        for (const launcher::RankText& text : sight.output) launcher::print(tail.take(text));
        mention(sight.notes);
    };
    if (!options.goes_on) return show(visit.look());
    while (!visit.job.line->closed()) {
        visit.ask();
        for (const auto renewal = after(launcher::kFollowLease / 3); launcher::Clock::now() < renewal;) {
            const auto bytes = visit.job.line->receive(renewal);
            if (!bytes) break;
            show(wire::decode<Sight>(*bytes));
        }
        launcher::print(tail.unfinished(visit.job.line->closed()));
    }
}

void send_signal(const LookOptions& options) {
    const Sight sight = Visit(Inquiry::Kind::signal, options).look();
    if (!sight.notes.empty()) throw Error(sight.notes[0]);
    if (sight.signalled.empty()) throw Error("none of those ranks runs");
}

}  // namespace rankrun::info
