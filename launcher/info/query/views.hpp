// Formats query results as text and as JSON. This does no I/O.
#pragma once

#include <map>

#include "info/query/why.hpp"
#include "inspect/admin_messages.hpp"

namespace rankrun::info {

std::string jobs_text(const std::vector<launcher::admin::JobInfo>& jobs, launcher::Duration now);
std::string jobs_json(const std::vector<launcher::admin::JobInfo>& jobs);

/// Lines are cut to `width`, unless it is 0.
std::string ranks_table(const launcher::QueryResult& result, std::size_t width);
std::string ranks_json(const launcher::QueryResult& result);
std::string stacks_json(const launcher::QueryResult& result);
std::string diagnosis_text(const Diagnosis& diagnosis);
std::string diagnosis_json(const Diagnosis& diagnosis);

/// Turns the ranks' output into lines that are tagged with the rank and free of control characters.
class Tail {
public:
    std::string take(const launcher::RankText& text);
    /// Flushes the lines that have no newline yet: all of them if `all` is set, and otherwise only progress
    /// bars.
    std::string unfinished(bool all);

private:
    std::map<std::pair<launcher::ProcId, int>, std::string> rests_;
};

}  // namespace rankrun::info
