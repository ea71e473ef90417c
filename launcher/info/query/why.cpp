#include "info/query/why.hpp"

#include <fmt/core.h>
#include <csignal>
#include <thread>

#include "diagnosis/gpu_evidence.hpp"
#include "diagnosis/hang.hpp"
#include "diagnosis/pace.hpp"
#include "job/wording.hpp"

namespace rankrun::info {
namespace {

using namespace std::chrono_literals;
using launcher::Verdict;

constexpr launcher::Duration kShortLook = 1s, kLookLength = 3s, kUsualLimit = 24s, kUsualHang = 6s;
// Nobody reads the verdict of --watch before a script acts on it, so it is more patient.
constexpr launcher::Duration kWatchedHang = 30s, kWatchPause = 7s, kJobWait = 5min;

launcher::Duration since(launcher::Time start) {
    return std::chrono::duration_cast<launcher::Duration>(launcher::Clock::now() - start);
}

// Takes one look after another, and keeps track of how long the job has stood still.
class Observer {
public:
    Observer(FoundJob& job, launcher::Duration hang_after) : job_(job), hang_after_(hang_after) {}

    // The first look is short, because it is lost if a hang begins during it.
    launcher::Duration length() const {
        if (looks_ == 0) return std::min(kShortLook, hang_after_ / 2);
        if (confirms())
            return std::clamp(hang_after_ - still_for_, std::min(kShortLook, hang_after_ / 2), kLookLength);
        return std::min(kLookLength, hang_after_ / 2);
    }

    // Returns false if the job has ended.
    bool look() {
        const bool wants_stacks = confirms();
        const launcher::Duration time = length();
        ++looks_;
        const launcher::Time start = launcher::Clock::now();
        std::optional<launcher::QueryResult> result =
            job_.ask({.kind = wants_stacks ? launcher::Query::Kind::stacks : launcher::Query::Kind::motion,
                      .length = time});
        if (!result) return false;
        latest_ = *result;
        if (standstill_) launcher::extend_back(*result, *standstill_);
        suspicion_ = launcher::find_hang(*result, {.seen_for = still_for_ + time});
        if (suspicion_) {
            still_for_ += since(start);
            standstill_ = std::move(result);
        } else {
            still_for_ = {};
            standstill_.reset();
        }
        is_confirmed_ = wants_stacks && suspicion_;
        return true;
    }

    const launcher::QueryResult& latest() const { return latest_; }

    bool suspects() const { return suspicion_.has_value(); }
    bool is_confirmed() const { return is_confirmed_; }
    bool has_found_hang() const { return is_confirmed_ && suspicion_->kind == Verdict::Kind::hang; }

    Diagnosis standstill_diagnosis() const {
        Verdict verdict = *suspicion_;
        verdict.evidence.push_back(fmt::format("The job has stood still for at least {} s.",
                                               std::chrono::floor<std::chrono::seconds>(still_for_).count()));
        std::ranges::move(launcher::nccl_evidence(latest_), std::back_inserter(verdict.evidence));
        return {verdict, latest_.groups, latest_.notes};
    }

private:
    // Stacks cost more, and are needed only for a look that may confirm a hang.
    bool confirms() const { return standstill_ && still_for_ + kLookLength >= hang_after_; }

    FoundJob& job_;
    launcher::Duration hang_after_, still_for_{};
    int looks_ = 0;
    launcher::QueryResult latest_;
    std::optional<launcher::QueryResult> standstill_;  // covers all looks since the job last made progress
    std::optional<Verdict> suspicion_;
    bool is_confirmed_ = false;
};

// Returns nothing if there is no job with ranks within `patience`.
std::optional<FoundJob> await_job(const Wanted& wanted, launcher::Duration patience, std::string& why_not) {
    const launcher::Time start = launcher::Clock::now();
    for (launcher::Duration pause = 1s;; pause = std::min(2 * pause, kWatchPause)) {
        try {
            FoundJob job = find_job(wanted);
            if (job.info.kind != launcher::admin::JobInfo::Kind::script || wanted.pid != 0) return job;
            why_not = fmt::format("Slurm job {} runs no ranks", job.info.slurm_job_id);
        } catch (const NoSuchJob& error) {
            why_not = error.what();
        }
        if (since(start) + pause > patience) return std::nullopt;
        std::this_thread::sleep_for(pause);
    }
}

}  // namespace

Diagnosis diagnose(const WhyOptions& options) {
    FoundJob job = find_job(options.wanted);
    const launcher::Duration limit =
        options.limit.value_or(std::max(kUsualLimit, options.hang_after.value_or(0s) + 3 * kLookLength));
    Observer observer(job, options.hang_after.value_or(std::min(kUsualHang, limit)));
    launcher::Pace pace;
    const launcher::Time start = launcher::Clock::now();
    for (int looks = 0; looks < 2 || since(start) + observer.length() <= limit; ++looks) {
        if (!observer.look()) throw Error(fmt::format("job {} has ended", job.info.job_id));
        if (observer.has_found_hang()) return observer.standstill_diagnosis();
        pace.add(observer.latest());
        const std::optional<Verdict> settled = observer.suspects() ? std::nullopt : pace.settled_verdict();
        if (settled) return {*settled, {}, observer.latest().notes};
    }
    if (observer.is_confirmed()) return observer.standstill_diagnosis();
    Verdict verdict = pace.final_verdict();
    if (observer.suspects() && verdict.kind == Verdict::Kind::healthy)
        verdict = {.cause = "the job stood still at the end of the look, but not yet for long enough to tell",
                   .effect = "ask again"};
    return {verdict, {}, observer.latest().notes};
}

std::optional<Diagnosis> watch_for_hang(const WhyOptions& options) {
    const launcher::Time start = launcher::Clock::now();
    const auto left = [&] {
        return options.limit ? *options.limit - since(start) : launcher::Duration::max();
    };
    const launcher::Duration hang_after =
        options.hang_after.value_or(std::min(kWatchedHang, options.limit.value_or(1h) / 2));
    Wanted wanted = options.wanted;
    std::string why_not;
    std::optional<FoundJob> job = await_job(wanted, std::min(kJobWait, left()), why_not);
    if (!job) throw Error(why_not);
    while (job) {
        Observer observer(*job, hang_after);
        while (observer.look()) {
            if (observer.has_found_hang()) return observer.standstill_diagnosis();
            if (left() < observer.length()) return std::nullopt;
            // A job that can be seen to idle for long, such as a server, is not worth unbroken looks.
            if (!observer.suspects() || observer.is_confirmed())
                job->pause(std::min(kWatchPause, left() / 2));
        }
        // The launcher may be about to restart its ranks, which then have another id.
        if (wanted.id.empty() && wanted.pid == 0)
            wanted.id = job->info.slurm_job_id.empty() ? job->info.job_id : job->info.slurm_job_id;
        const bool may_restart = !job->has_launchers() && (wanted.pid == 0 || ::kill(wanted.pid, 0) == 0);
        job.reset();
        if (may_restart) job = await_job(wanted, 3s, why_not);
    }
    return std::nullopt;
}

}  // namespace rankrun::info
