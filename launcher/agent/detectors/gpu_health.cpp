// Polls the GPUs' health once a second, and fails the ranks on a GPU that goes bad. The polls run on a thread
// of their own, because a failing driver can take long to give up on. They also sample each rank's GPU memory
// for the report.
//
// A rank notices a dying GPU before the next poll would, and must not be restarted on that GPU. So a rank's
// failure is held back from the hub until a fresh poll has finished, for at most 2 s. A restart also waits,
// for up to 30 s, until that poll has finished, until the driver has freed the memory of the ranks that
// ended, and until the faults that clear by themselves have gone. Only after that time does the hub hear that
// such a GPU is missing.
#include "agent/detectors/detectors.hpp"

#include <fmt/core.h>
#include <condition_variable>
#include <thread>

#include "job/wording.hpp"
#include "link/addresses.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kMemoryLimit = std::chrono::seconds(30);

// Returns the GPU memory in use, by pid. Each process's total includes its descendants.
std::map<pid_t, std::int64_t> gpu_memory_by_process(const Placer& placer, const std::set<int>& gpus) {
    constexpr int kDeepest = 64;
    std::map<pid_t, std::int64_t> held;
    for (const auto& [gpu, use] : placer.gpu_use(gpus)) {
        for (const auto& [pid, bytes] : use.memory) {
            Process process = describe_process(pid);
            for (int depth = 0; depth < kDeepest && process.pid > 1; ++depth) {
                held[process.pid] += static_cast<std::int64_t>(bytes);
                process = describe_process(process.parent);
            }
        }
    }
    return held;
}

class GpuDetector : public Detector {
public:
    GpuDetector(AgentParts& parts, GpuHealth health, bool samples_memory)
        : parts_(parts),
          enforces_(health == GpuHealth::enforce),
          sampled_(samples_memory ? placer_.gpus() : std::set<int>()) {
        for (const std::string& warning : placer_.health_warnings()) parts.to_hub(Notice{warning});
        if (placer_.can_poll() || !sampled_.empty())
            poller_ = std::jthread([this](const std::stop_token& stop) { keep_polling(stop); });
        for (std::size_t task = 0; task < parts.setup.tasks.size(); ++task) {
            if (health != GpuHealth::off && parts.task_placer->has_other_gpus(task)) watch_through(task);
        }
    }

    void on_failure() override {
        if (!poller_.joinable() || hold_.active()) return;
        if (!parts_.held) parts_.held.emplace();
        hold_.start(std::chrono::seconds(2));
        is_checking_ = true;
        const std::lock_guard lock(mutex_);
        poll_awaited_ = true;
        wake_.notify_one();
    }

    void before_restart(const Callback& ready) override {
        on_free_ = ready;
        memory_deadline_.start(kMemoryLimit);
        look_at_memory();
    }

    // An Xid shows in no later check of the GPU, so a look cannot find it by itself.
    void add_to(QueryResult& result) override {
        for (RankLook& look : result.looks) {
            if (faults_.contains(look.id) && look.id == look.owner) look.gpu_fault = faults_[look.id];
        }
    }

    void on_attempt() override { faults_.clear(); }

    void on_stop() override {
        next_look_.stop();
        memory_deadline_.stop();
        ++waits_;
    }

private:
    void keep_polling(const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            std::unique_lock lock(mutex_);
            wake_.wait_for(lock, std::chrono::seconds(1), [this] { return poll_awaited_; });
            const bool awaited = std::exchange(poll_awaited_, false);
            lock.unlock();
            using Depth = placement::HealthMonitor::Depth;
            if (auto health = placer_.poll(awaited ? Depth::thorough : Depth::routine))
                parts_.loop.post([this, found = std::move(*health)] { take(found); });
            if (awaited) {
                parts_.loop.post([this] {
                    is_checking_ = false;
                    release();
                });
            }
            if (sampled_.empty()) continue;
            parts_.loop.post([this, held = gpu_memory_by_process(placer_, sampled_)] {
                for (const auto& [pid, bytes] : held) parts_.ranks.note_gpu_memory(pid, bytes);
            });
        }
    }

    void watch_through(std::size_t task) {
        parts_.tasks->watch_gpus(task, [this, task](const Placer::Health& health, std::optional<ProcId> id) {
            parts_.task_placer->accept_from(task, health);
            report(health, [&](const LocalRank& rank, int gpu) {
                return rank.view.id == id && rank.own_gpus.contains(gpu);
            });
        });
    }

    void take(const Placer::Health& health) {
        placer_.accept(health);
        report(health, [](const LocalRank& rank, int gpu) { return rank.gpus.contains(gpu); });
    }

    void report(const Placer::Health& health, const std::function<bool(const LocalRank&, int gpu)>& uses) {
        for (const placement::HealthChange& change : health.changes) {
            const char* const consequence = !enforces_      ? "stays in use, by --gpu-health warn"
                                            : change.drains ? "will be left out at the next restart"
                                                            : "is left out";
            std::erase_if(clearing_, [&change](const GpuChanged& each) { return each.gpu == change.gpu; });
            if (change.clears && enforces_)
                clearing_.push_back({change.gpu, false, change.reason, consequence});
            if (clearing_.empty()) told_slots_ = placer_.gpu_slots();
            parts_.to_hub(GpuChanged{change.gpu, change.healthy, change.reason,
                                     !change.clears || !enforces_ ? consequence
                                     : change.drains              ? "gets no new rank until it answers"
                                                                  : "must rest before a restart",
                                     told_slots_});
            for (const LocalRank& rank : parts_.local_ranks()) {
                if (!uses(rank, change.gpu)) continue;
                faults_[rank.view.id] = change.reason;
                if (!change.healthy && !change.drains && enforces_)
                    blame(rank.view.id, fmt::format("lost GPU {} ({})", change.gpu, change.reason));
            }
        }
        for (const placement::HealthNote& note : health.notes) parts_.to_hub(Notice{note_text(note)});
    }

    // Attributes a rank's failure to its GPU. The rank may still be running, or its failure may already be
    // among the held events.
    void blame(ProcId id, const std::string& what) {
        parts_.ranks.fail_rank(id, Reason::gpu, kExitError, what);
        if (!parts_.held) return;
        for (Event& event : *parts_.held) {
            auto* const ended = std::get_if<RankEnded>(&event);
            if (ended == nullptr || ended->reason == Reason::none || ended->id() != id) continue;
            ended->reason = Reason::gpu;
            ended->code = kExitError;
            ended->what = what;
        }
    }

    void release() {
        hold_.stop();
        parts_.release_held();
    }

    void look_at_memory() {
        const auto in_use = std::make_shared<bool>(false);
        const auto look = [in_use, &placer = placer_, gpus = placer_.gpus()] {
            for (const auto& [gpu, use] : placer.gpu_use(gpus)) {
                for (const auto& [pid, bytes] : use.memory) *in_use |= ::kill(pid, 0) != 0 && errno == ESRCH;
            }
        };
        parts_.loop.in_background(look, [this, in_use, wait = waits_](bool /*succeeded*/) {
            if (wait != waits_) return;
            if (*in_use || is_checking_ || !clearing_.empty())
                return next_look_.start(std::chrono::milliseconds(100));
            on_stop();
            on_free_();
        });
    }

    void give_up_waiting() {
        if (is_checking_) {
            parts_.to_hub(Notice{fmt::format(
                "on {}, NVML has not finished checking the GPUs after {}; restarting all the same",
                host_name(), duration_text(kMemoryLimit))});
        } else if (clearing_.empty()) {
            parts_.to_hub(
                Notice{fmt::format("on {}, GPU memory of ranks that have ended is still not free after {}; "
                                   "restarting all the same",
                                   host_name(), duration_text(kMemoryLimit))});
        }
        told_slots_ = placer_.gpu_slots();
        for (GpuChanged& change : std::exchange(clearing_, {})) {
            change.gpu_slots = told_slots_;
            parts_.to_hub(std::move(change));
        }
        on_stop();
        on_free_();
    }

    AgentParts& parts_;
    Placer& placer_ = *parts_.placer;
    bool enforces_;
    const std::set<int> sampled_;
    std::vector<GpuChanged>
        clearing_;  // what to tell the hub about each GPU whose fault does not clear in time
    int told_slots_ = placer_.gpu_slots();
    std::map<ProcId, std::string> faults_;  // of the ranks' GPUs; empty for one that has healed
    bool is_checking_ = false;              // the poll after a failure has not ended
    Callback on_free_;
    int waits_ = 0;  // counts the finished waits for memory, so that a late result can be ignored
    Timer hold_{parts_.loop, [this] { release(); }};
    Timer next_look_{parts_.loop, [this] { look_at_memory(); }};
    Timer memory_deadline_{parts_.loop, [this] { give_up_waiting(); }};
    std::mutex mutex_;
    std::condition_variable wake_;
    bool poll_awaited_ = false;
    std::jthread poller_;
};

}  // namespace

std::unique_ptr<Detector> detect_bad_gpus(AgentParts& parts, GpuHealth health, bool samples_memory) {
    const bool tasks_have_gpus = parts.tasks != nullptr && parts.placer->gpu_slots() > 0;
    if (parts.placer->gpus().empty() && !parts.placer->can_poll() && !tasks_have_gpus) return nullptr;
    return std::make_unique<GpuDetector>(parts, health, samples_memory);
}

}  // namespace rankrun::launcher
