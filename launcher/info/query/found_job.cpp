#include "info/query/found_job.hpp"

#include <fmt/core.h>

#include "diagnosis/hang.hpp"

namespace rankrun::info {

void FoundJob::send(const launcher::Query& query) const {
    for (const Part& part : parts) part.line->send({info.job_id, query, part.hosts});
}

std::optional<launcher::QueryResult> FoundJob::ask(const launcher::Query& query) {
    send(query);
    const launcher::Time deadline = launcher::Clock::now() + query.limit() + std::chrono::seconds(5);
    launcher::QueryResult result;
    bool is_silent = false;
    // A late answer would be taken for the next one, so a part that fails is not asked again.
    const auto fails = [&](const Part& part) {
        for (std::size_t i = 0; i < part.hosts.size(); ++i) {
            const std::optional<std::string> bytes = part.line->receive(deadline);
            if (bytes) {
                result.add(wire::decode<launcher::QueryResult>(*bytes));
                continue;
            }
            if (has_launchers() && !part.line->closed())
                throw Error(fmt::format(
                    "job {} does not answer; its first launcher may be stopped or cut off", info.job_id));
            notes.push_back(
                fmt::format("lost touch with {}: {}", part.line->far_end(), part.line->trouble()));
            has_every_node = false;
            is_silent |= !part.line->closed();
            return true;
        }
        return false;
    };
    std::erase_if(parts, fails);
    // Slurm ends the probes with the job, but one that says nothing does not show that the job has ended.
    if (parts.empty() && is_silent)
        throw Error(fmt::format("cannot look at job {} any longer; {}", info.job_id, notes.back()));
    if (parts.empty()) return std::nullopt;
    if (has_launchers()) return result;
    if (result.ranks.empty() && result.looks.empty() && result.notes.empty()) return std::nullopt;

    launcher::add_exited_ranks(result, has_every_node);
    const std::ptrdiff_t seen = std::max(std::ssize(result.looks), std::ssize(result.ranks));
    if (seen < info.ranks) {
        result.notes.push_back(
            fmt::format("found only {} of the job's {} ranks; the others have ended, or run on hosts "
                        "that cannot be reached from here",
                        seen, info.ranks));
    }
    result.add({.notes = notes});
    result.arrange();
    return result;
}

void FoundJob::pause(launcher::Duration time) const {
    parts.at(0).line->receive(launcher::Clock::now() + time);
}

}  // namespace rankrun::info
