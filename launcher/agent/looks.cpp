#include "agent/looks.hpp"

#include <fmt/core.h>

#include "inspect/family.hpp"
#include "inspect/stacks.hpp"
#include "job/secrets.hpp"
#include "os/files.hpp"

namespace rankrun::launcher {
namespace {

void add_gpu_use(RankView& view, const std::set<int>& gpus, const Family& family,
                 const std::map<int, placement::GpuUse>& use) {
    for (const int gpu : gpus) {
        const auto found = use.find(gpu);
        if (found == use.end()) continue;
        if (const auto percent = found->second.utilization)
            view.gpu_percent = std::max(view.gpu_percent.value_or(0), static_cast<int>(*percent));
        for (const Process& process : family) {
            if (const auto memory = found->second.memory.find(process.pid);
                memory != found->second.memory.end())
                view.gpu_bytes = view.gpu_bytes.value_or(0) + static_cast<std::int64_t>(memory->second);
        }
    }
}

}  // namespace

Looks::Looks(AgentParts& parts, const std::optional<Attempt>& attempt)
    : parts_(parts),
      attempt_(attempt),
      followers_(parts.loop, parts.output.recent(), [this](Seen seen) { parts_.to_hub(std::move(seen)); }),
      stalls_(parts.loop, parts.setup.spec,
              {.latest_output = [this] { return parts_.output.recent().latest(); },
               .held_up = [this] { return parts_.ranks.paused() || parts_.output.holds_ranks_up(); },
               .running =
                   [this] {
                       std::vector<pid_t> pids;
                       for (const LocalRank& rank : local_ranks()) {
                           if (rank.view.pid > 0) pids.push_back(rank.view.pid);
                       }
                       return pids;
                   },
               .on_change = [this](bool quiet) { parts_.to_hub(Quiet{quiet}); }}) {}

void Looks::begin(const Launch& launch) {
    const std::string heartbeat = parts_.setup.folders.heartbeat_file();
    if (!std::exchange(has_marker_, true)) os::make_marker(heartbeat);
    stalls_.begin(heartbeat);
    if (!door_) open_door(launch);
    if (!door_) return;
    door_->greeting().cards[0].ranks = launch.layout.ranks;
    door_->greeting().cards[0].nodes = launch.layout.hosts;
}

void Looks::open_door(const Launch& launch) {
    const Setup& setup = parts_.setup;
    try {
        door_.emplace(parts_.loop, launch.job_id, setup.role.launcher,
                      [this](Asked asked) { parts_.to_hub(std::move(asked)); });
    } catch (const Error& error) {
        return parts_.to_hub(Notice{fmt::format("rankrun-info cannot look at this job: {}", error.what())});
    }
    door_->greeting().cards = {{.job_id = launch.job_id,
                                .slurm_job_id = setup.inherited.text("SLURM_JOB_ID"),
                                .slurm_step = setup.inherited.text("SLURM_STEP_ID"),
                                .command = masked(setup.spec.apps.front().command),
                                .started = std::chrono::duration_cast<Duration>(
                                    std::chrono::system_clock::now().time_since_epoch())}};
}

void Looks::obey(const Look& look) {
    const Inquiry& inquiry = look.inquiry;
    if (inquiry.kind == Inquiry::Kind::follow) return followers_.renew(look);
    if (inquiry.kind == Inquiry::Kind::output)
        return parts_.to_hub(
            Seen{look.asker, look.id, {.output = recent_text(parts_.output.recent(), inquiry.ranks)}});
    if (inquiry.kind == Inquiry::Kind::signal)
        return parts_.to_hub(
            Seen{look.asker, look.id, {.signalled = parts_.ranks.signal(inquiry.ranks, inquiry.signal)}});
    answer_later(look);
}

std::function<Sight()> Looks::work_for_ranks() const {
    std::vector<LocalRank> ranks = local_ranks();
    const auto& recent = parts_.output.recent().entries();
    for (LocalRank& rank : ranks) {
        const auto entry = recent.find(rank.view.id);
        if (entry == recent.end()) continue;
        rank.view.silent = std::chrono::duration_cast<Duration>(Clock::now() - entry->second.written);
        if (const auto lines = last_lines(entry->second.text); !lines.empty())
            rank.view.last_line = lines.back();
    }
    return [ranks = std::move(ranks), &placer = parts_.placer] {
        Sight sight;
        std::set<int> gpus;
        for (const LocalRank& rank : ranks) {
            sight.ranks.push_back(rank.view);
            gpus.insert(rank.gpus.begin(), rank.gpus.end());
        }
        const std::vector<Family> families = measure(sight.ranks);
        const auto use = gpus.empty() ? std::map<int, placement::GpuUse>() : placer->gpu_use(gpus);
        for (std::size_t i = 0; i < ranks.size(); ++i)
            add_gpu_use(sight.ranks[i], ranks[i].gpus, families[i], use);
        return sight;
    };
}

std::function<Sight()> Looks::work_for_stacks() const {
    std::vector<RunningRank> running;
    std::string host;
    for (const LocalRank& rank : local_ranks()) {
        if (rank.view.pid > 0) running.push_back({rank.view.id, rank.view.pid, rank.fence});
        host = rank.view.host;
    }
    return [running, host, &environment = parts_.setup.inherited] {
        return sample_stacks(running, host, environment);
    };
}

void Looks::answer_later(const Look& look) {
    const Inquiry::Kind kind = look.inquiry.kind;
    waiting_[kind].push_back(look);
    if (waiting_[kind].size() > 1) return;
    const auto sight = std::make_shared<Sight>();
    parts_.loop.in_background(
        [sight, work = kind == Inquiry::Kind::stacks ? work_for_stacks() : work_for_ranks()] {
            try {
                *sight = work();
            } catch (const std::exception& error) {
                sight->notes = {fmt::format("cannot look at the ranks on {}: {}", host_name(), error.what())};
            }
        },
        [this, sight, kind](bool /*succeeded*/) {
            stalls_.look_for_life();
            for (const Look& each : std::exchange(waiting_[kind], {}))
                parts_.to_hub(Seen{each.asker, each.id, *sight});
        });
}

}  // namespace rankrun::launcher
