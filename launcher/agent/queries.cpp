#include "agent/queries.hpp"

#include <fmt/core.h>

#include "diagnosis/stderr_tail.hpp"
#include "inspect/look.hpp"
#include "inspect/rank_search.hpp"
#include "job/secrets.hpp"
#include "job/world.hpp"
#include "os/files.hpp"

namespace rankrun::launcher {

Queries::Queries(AgentParts& parts, const std::vector<std::unique_ptr<Detector>>& detectors)
    : parts_(parts), detectors_(detectors), followers_(parts.loop, parts.output.recent(), parts.to_hub) {}

void Queries::begin(const Launch& launch) {
    job_id_ = launch.job_id;
    size_ = world_size(parts_.setup.commands, launch.layout.ranks);
    if (!std::exchange(has_marker_, true)) os::make_marker(parts_.setup.folders.heartbeat_file());
    if (!admin_) open_admin_socket(launch);
    if (!admin_) return;
    admin_->greeting().jobs[0].ranks = launch.layout.ranks;
    admin_->greeting().jobs[0].nodes = launch.layout.hosts;
}

void Queries::open_admin_socket(const Launch& launch) {
    const Setup& setup = parts_.setup;
    try {
        admin_.emplace(parts_.loop, launch.job_id, setup.role.launcher, parts_.to_hub);
    } catch (const Error& error) {
        return parts_.to_hub(Notice{fmt::format("rankrun-info cannot look at this job: {}", error.what())});
    }
    admin_->greeting().jobs = {{.job_id = launch.job_id,
                                .slurm_job_id = setup.role.scheduler.job_id,
                                .slurm_step = setup.role.scheduler.step,
                                .command = masked(setup.commands.front().command),
                                .started = std::chrono::duration_cast<Duration>(
                                    std::chrono::system_clock::now().time_since_epoch())}};
}

void Queries::execute(const QueryOrder& order) {
    const Query& query = order.query;
    if (query.kind == Query::Kind::follow) return followers_.renew(order);
    if (query.kind == Query::Kind::activity) return answer(order, {});
    if (query.kind == Query::Kind::output)
        return answer(order, {.output = recent_text(parts_.output.recent(), query.ranks)});
    if (query.kind == Query::Kind::signal)
        return answer(order, {.signalled = parts_.ranks.signal(query.ranks, query.signal)});
    answer_later(order);
}

void Queries::answer(const QueryOrder& order, QueryResult result) {
    // No rank waits for a sidecar, so it has no part in a verdict.
    std::erase_if(result.looks,
                  [this](const RankLook& look) { return look.owner.job == 0 && look.owner.rank >= size_; });
    if (order.asker == kHubAsks) excuse_timed_out(result.looks);
    for (const auto& each : detectors_) each->add_to(result);
    parts_.to_hub(QueryReply{order.asker, order.id, std::move(result)});
}

std::vector<RankProcesses> Queries::known_ranks() const {
    std::vector<RankProcesses> ranks;
    const auto& recent = parts_.output.recent().entries();
    for (LocalRank& local : parts_.local_ranks()) {
        RankView& view = local.view;
        view.silent = Duration(0);
        if (const auto entry = recent.find(view.id); entry != recent.end()) {
            view.silent = std::chrono::duration_cast<Duration>(Clock::now() - entry->second.written);
            if (const auto lines = last_lines(entry->second.text); !lines.empty())
                view.last_line = lines.back();
        }
        ranks.push_back(
            {.view = view, .owner = view.id, .size = size_, .gpus = local.gpus, .fence = local.fence});
    }
    return ranks;
}

// A rank that has given up on a collective may take seconds to exit. It must not look like the cause.
void Queries::excuse_timed_out(std::vector<RankLook>& looks) const {
    const auto& recent = parts_.output.recent().entries();
    for (RankLook& look : looks) {
        if (look.id == look.owner && recent.contains(look.id) &&
            shows_missing_rank(recent.at(look.id).latest_text()))
            look.waiting = look.samples;
    }
}

void Queries::answer_later(const QueryOrder& order) {
    const WorkKey key{order.query.kind, order.query.all_threads, order.query.length};
    waiting_[key].push_back(order);
    if (waiting_[key].size() > 1) return;
    const auto result = std::make_shared<QueryResult>();
    parts_.loop.in_background(
        [result, query = order.query, ranks = known_ranks(), job = job_id_, &placer = parts_.placer,
         &environment = parts_.setup.inherited]() mutable {
            std::set<int> gpus;
            for (RankProcesses& rank : ranks) {
                if (rank.view.pid > 0) rank.tree = process_tree_of(rank.view.pid);
                gpus.insert(rank.gpus.begin(), rank.gpus.end());
            }
            const auto ask_gpus = [&] { return gpus.empty() ? GpuReports() : placer->gpu_reports(gpus); };
            *result = inspect_ranks(with_inner_ranks(std::move(ranks), job), query, ask_gpus, environment);
        },
        [this, result, key](bool /*succeeded*/) {
            for (const QueryOrder& each : std::exchange(waiting_[key], {})) answer(each, *result);
        });
}

}  // namespace rankrun::launcher
