// What is seen of running jobs, as text and as JSON. Pure.
#pragma once

#include <map>

#include "inspect/admin_messages.hpp"

namespace rankrun::info {

std::string jobs_text(const std::vector<launcher::admin::JobInfo>& jobs, launcher::Duration now);
std::string jobs_json(const std::vector<launcher::admin::JobInfo>& jobs);

/// Lines are cut at `width`, unless that is 0.
std::string ranks_table(const launcher::QueryResult& result, std::size_t width);
std::string ranks_json(const launcher::QueryResult& result);
std::string stacks_json(const launcher::QueryResult& result);

/// Makes tagged lines of the ranks' output, without its control characters.
class Tail {
public:
    std::string take(const launcher::RankText& text);
    /// The lines that have no end yet: all of them, or only progress bars.
    std::string unfinished(bool all);

private:
    std::map<std::pair<launcher::ProcId, int>, std::string> rests_;
};

}  // namespace rankrun::info
