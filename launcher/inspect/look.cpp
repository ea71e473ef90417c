#include "inspect/look.hpp"

#include <fmt/core.h>
#include <future>
#include <thread>

#include "inspect/motion.hpp"
#include "inspect/nccl_ras.hpp"
#include "inspect/proc_files.hpp"
#include "inspect/stacks.hpp"
#include "link/addresses.hpp"
#include "os/sockets.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

std::string ptrace_scope() {
    return os::read_text("/proc/sys/kernel/yama/ptrace_scope").substr(0, 1);
}

// Two looks at once would take each other's pauses for the ranks' progress. The name of an abstract socket
// serves as the lock, since it needs no folder and cannot be left behind.
os::UniqueFd await_turn(pid_t first_rank) {
    for (const Time deadline = Clock::now() + std::chrono::seconds(10); Clock::now() < deadline;) {
        try {
            return os::listen_unix(fmt::format("{}rankrun-sampling-{}", '\0', first_rank));
        } catch (const Error&) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        }
    }
    return {};
}

std::string refusal_text(const SampledThread& thread) {
    if (ProcFields(thread.pid, "status").number("TracerPid") != 0)
        return "a rank that a debugger or profiler traces shows only what /proc and the open fences tell";
    std::string why = why_no_tracing();
    if (why.empty() && ptrace_scope() == "1")
        why = "kernel.yama.ptrace_scope is 1, which allows it only in jobs that rankrun starts";
    if (why.empty()) why = "ptrace: " + std::generic_category().message(thread.error);
    return fmt::format("tracing is forbidden ({}), so this is what /proc and the open fences tell", why);
}

RankLook first_look_at(const RankProcesses& rank) {
    return {.id = rank.view.id,
            .owner = rank.owner,
            .host = rank.view.host,
            .size = rank.size,
            .local_size = rank.local_size};
}

void add_fence(RankLook& look, const std::string& fence) {
    if (look.samples > 0 || fence.empty()) return;
    look.samples = look.waiting = 1;
    look.wait = Wait::fence;
    look.call = fence;
    look.moved = look.works = false;
}

class Look {
public:
    Look(const std::vector<RankProcesses>& ranks, const Query& query) : ranks_(ranks), query_(query) {
        for (const RankProcesses& rank : ranks) {
            if (!rank.tree.empty()) {
                subjects_.push_back({&rank, worker_of(rank.tree), first_look_at(rank)});
            } else if (rank.view.state == "ended") {
                result_.looks.emplace_back(first_look_at(rank)).state = RankLook::State::ended;
            }
        }
    }

    QueryResult run(const std::function<GpuReports()>& ask_gpus, const os::Environment& environment) {
        if (subjects_.empty()) return std::move(result_);
        os::UniqueFd turn = await_turn(subjects_[0].worker.pid);
        std::optional<StackFinder> stacks;
        std::future<std::optional<NcclStatus>> nccl;
        if (query_.kind == Query::Kind::stacks) {
            // RAS reports on the whole job, so one host asks.
            if (subjects_[0].look.id.rank == 0)
                nccl = std::async(std::launch::async, ask_nccl, subjects_[0].worker.pid, query_.length);
            stacks.emplace(subjects_, environment, result_);
        }
        sample(ask_gpus);
        if (stacks) stacks->finish(query_.all_threads);
        turn.reset();
        if (nccl.valid()) result_.nccl = nccl.get();
        for (Subject& subject : subjects_) {
            add_fence(subject.look, subject.rank->fence);
            result_.looks.push_back(std::move(subject.look));
        }
        return std::move(result_);
    }

private:
    void sample(const std::function<GpuReports()>& ask_gpus) {
        std::vector<SampledThread> threads;
        std::vector<ResourceUse> before;
        for (const Subject& subject : subjects_) {
            threads.push_back({subject.worker.pid, subject.worker.pid});
            before.push_back(ResourceUse::of(subject.rank->tree, subject.worker.pid));
        }
        const std::string error = sample_threads(threads, query_.length, query_.kind == Query::Kind::stacks);
        if (!error.empty()) result_.notes.push_back("there are no native frames: " + error);
        const GpuReports gpus = ask_gpus();
        HandicapFinder handicaps(ranks_, gpus);
        for (std::size_t i = 0; i < subjects_.size(); ++i) {
            auto& [rank, worker, look, main] = subjects_[i];
            main = std::move(threads[i]);
            const ResourceUse used = ResourceUse::of(rank->tree, worker.pid).since(before[i]);
            look.pid = inner_pid_of(worker.pid);
            judge_motion(look, main, used);
            look.handicaps = handicaps.find(*rank, worker.pid, used, main.share_on_disk);
            if (const GpuReport* const gpu = gpu_of(*rank, gpus)) {
                if (gpu->use.utilization) look.gpu_percent = static_cast<int>(*gpu->use.utilization);
                if (gpu->status.healthy == false) look.gpu_fault = gpu->status.reason;
            }
            if (main.is_stopped) look.state = RankLook::State::stopped;
            if (state_name(describe_process(worker.pid)) == "ended") {
                look.moved = look.works = true;
            } else if (main.error != 0) {
                result_.notes.push_back(refusal_text(main));
            }
        }
        for (const auto& [number, gpu] : gpus) {
            if (gpu.status.healthy == false)
                result_.notes.push_back(
                    fmt::format("GPU {} on {} is unhealthy: {}", number, host_name(), gpu.status.reason));
        }
    }

    const std::vector<RankProcesses>& ranks_;
    const Query& query_;
    std::vector<Subject> subjects_;
    QueryResult result_;
};

}  // namespace

QueryResult inspect_ranks(const std::vector<RankProcesses>& ranks, const Query& query,
                          const std::function<GpuReports()>& ask_gpus, const os::Environment& environment) {
    try {
        return query.samples() ? Look(ranks, query).run(ask_gpus, environment)
                               : QueryResult{.ranks = measure(ranks, ask_gpus())};
    } catch (const std::exception& error) {
        return {.notes = {fmt::format("cannot look at the ranks on {}: {}", host_name(), error.what())}};
    }
}

std::string why_no_tracing() {
    const std::string scope = ptrace_scope();
    return scope == "3" || (scope == "2" && ::geteuid() != 0) ? "kernel.yama.ptrace_scope is " + scope : "";
}

}  // namespace rankrun::launcher
