#include "agent/queries.hpp"

#include <fmt/core.h>

#include "inspect/rank_processes.hpp"
#include "inspect/stacks.hpp"
#include "job/secrets.hpp"
#include "link/addresses.hpp"
#include "os/files.hpp"

namespace rankrun::launcher {
namespace {

void add_gpu_use(RankView& view, const std::set<int>& gpus, const ProcessTree& tree,
                 const std::map<int, placement::GpuUse>& use) {
    for (const int gpu : gpus) {
        const auto found = use.find(gpu);
        if (found == use.end()) continue;
        if (const auto percent = found->second.utilization)
            view.gpu_percent = std::max(view.gpu_percent.value_or(0), static_cast<int>(*percent));
        for (const Process& process : tree) {
            if (const auto memory = found->second.memory.find(process.pid);
                memory != found->second.memory.end())
                view.gpu_bytes = view.gpu_bytes.value_or(0) + static_cast<std::int64_t>(memory->second);
        }
    }
}

}  // namespace

Queries::Queries(AgentParts& parts, const std::vector<std::unique_ptr<Detector>>& detectors)
    : parts_(parts), detectors_(detectors), followers_(parts.loop, parts.output.recent(), parts.to_hub) {}

void Queries::begin(const Launch& launch) {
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
    for (const auto& each : detectors_) each->add_to(result);
    parts_.to_hub(QueryReply{order.asker, order.id, std::move(result)});
}

std::function<QueryResult()> Queries::work_for_ranks() const {
    std::vector<LocalRank> ranks = parts_.local_ranks();
    const auto& recent = parts_.output.recent().entries();
    for (LocalRank& rank : ranks) {
        const auto entry = recent.find(rank.view.id);
        if (entry == recent.end()) continue;
        rank.view.silent = std::chrono::duration_cast<Duration>(Clock::now() - entry->second.written);
        if (const auto lines = last_lines(entry->second.text); !lines.empty())
            rank.view.last_line = lines.back();
    }
    return [ranks = std::move(ranks), &placer = parts_.placer] {
        QueryResult result;
        std::set<int> gpus;
        for (const LocalRank& rank : ranks) {
            result.ranks.push_back(rank.view);
            gpus.insert(rank.gpus.begin(), rank.gpus.end());
        }
        const std::vector<ProcessTree> trees = measure(result.ranks);
        const auto use = gpus.empty() ? std::map<int, placement::GpuUse>() : placer->gpu_use(gpus);
        for (std::size_t i = 0; i < ranks.size(); ++i)
            add_gpu_use(result.ranks[i], ranks[i].gpus, trees[i], use);
        return result;
    };
}

std::function<QueryResult()> Queries::work_for_stacks() const {
    std::vector<RunningRank> running;
    std::string host;
    for (const LocalRank& rank : parts_.local_ranks()) {
        if (rank.view.pid > 0) running.push_back({rank.view.id, rank.view.pid, rank.fence});
        host = rank.view.host;
    }
    return [running, host, &environment = parts_.setup.inherited] {
        return sample_stacks(running, host, environment);
    };
}

void Queries::answer_later(const QueryOrder& order) {
    const Query::Kind kind = order.query.kind;
    waiting_[kind].push_back(order);
    if (waiting_[kind].size() > 1) return;
    const auto result = std::make_shared<QueryResult>();
    parts_.loop.in_background(
        [result, work = kind == Query::Kind::stacks ? work_for_stacks() : work_for_ranks()] {
            try {
                *result = work();
            } catch (const std::exception& error) {
                result->notes = {
                    fmt::format("cannot look at the ranks on {}: {}", host_name(), error.what())};
            }
        },
        [this, result, kind](bool /*succeeded*/) {
            for (const QueryOrder& each : std::exchange(waiting_[kind], {})) answer(each, *result);
        });
}

}  // namespace rankrun::launcher
