#include "hub/failure.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "job/exit_codes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

std::string indented(const std::vector<std::string>& lines) {
    std::string text;
    for (const std::string& line : lines) text.append("\n    ").append(line);
    return text;
}

}  // namespace

std::string rank_text(const RankEnded& ended) {
    return fmt::format("{} on {} (pid {}{}{})", rank_name(ended.id()), ended.host, ended.pid,
                       ended.gpus.empty() ? "" : ", GPU ", ended.gpus);
}

Failure failure_of(const RankEnded& ended) {
    Failure failure{ended.reason, ended.code, {ended.id()}, ended.host};
    failure.headline = fmt::format("{} {} after {}", rank_text(ended), ended.what,
                                   duration_text(Duration(ended.milliseconds)));
    failure.error_time = ended.error_time;
    failure.lacks_gpu = ended.lacks_gpu;
    const std::string said = indented(last_lines(ended.last_words)),
                      error = indented(last_lines(ended.error));
    if (!said.empty()) failure.details = "\nits last lines on stderr:" + said;
    if (said.find(error) == std::string::npos) failure.details += "\nthe error that it recorded:" + error;
    if ((ended.last_words + ended.error).find("invalid device ordinal") != std::string::npos) {
        failure.details +=
            "\nby default a rank sees only its own GPU, as device 0; a program that selects device "
            "LOCAL_RANK "
            "needs --gpu-visibility all";
    }
    return failure;
}

Failure failure_of_node(int launcher, const std::string& host, const std::string& why,
                        std::vector<ProcId> ranks) {
    std::string headline = fmt::format("lost launcher {} on {}, with {} ({})", launcher, host,
                                       counted(static_cast<long long>(ranks.size()), "rank"), why);
    return {Reason::node, kExitError, std::move(ranks), host, std::move(headline), {}};
}

Failure failure_of_stall(const std::vector<StackGroup>& groups, Duration limit) {
    const auto idle =
        std::find_if(groups.begin(), groups.end(), [](const auto& each) { return !each.waits; });
    const StackGroup& first = idle != groups.end() ? *idle : groups.front();
    std::string headline = fmt::format(
        "no rank wrote output or touched $RANKRUN_HEARTBEAT for {} (--stall-timeout)", duration_text(limit));
    if (groups.size() > 1) {
        headline += fmt::format("; the likely cause is {}{}{}", ranks_text(first.ranks),
                                first.host.empty() ? "" : " on ", first.host);
    }
    return {Reason::hang, kExitTimeout, first.ranks, first.host, std::move(headline)};
}

const char* reason_name(Reason reason) {
    switch (reason) {
        case Reason::exit: return "exit";
        case Reason::signal: return "signal";
        case Reason::abort: return "abort";
        case Reason::hang: return "hang";
        case Reason::gpu: return "gpu";
        case Reason::node: return "node";
        case Reason::none: break;
    }
    return "none";
}

}  // namespace rankrun::launcher
