#include "inspect/sampling.hpp"

#include <algorithm>
#include <thread>

#include "inspect/proc_files.hpp"
#include "inspect/unwinder.hpp"

namespace rankrun::launcher {
namespace {

// Limits the memory and the time that the snapshots of one look take.
constexpr long kMaxSnapshots = 1200;

void sleep_until_next_moment(Duration interval) {
    using std::chrono::microseconds;
    const auto now =
        std::chrono::duration_cast<microseconds>(std::chrono::system_clock::now().time_since_epoch());
    const long slot = now / interval + 1, width = microseconds(interval).count();
    const auto offset =
        static_cast<long>(mixed(mixed(0, static_cast<std::uint64_t>(slot)), 1) >> 32) % (width * 9 / 10);
    std::this_thread::sleep_for(microseconds(slot * width + offset) - now);
}

class Series {
public:
    explicit Series(SampledThread& thread) : thread_(&thread) {}

    // Returns whether the thread may have moved since its last snapshot.
    bool needs_snapshot() {
        const ProcFields status(thread_->tid, "status");
        const char state = status.text("State")[0];
        const std::int64_t sleeps = status.number("voluntary_ctxt_switches");
        const bool has_woken = ticks_ > 0 && sleeps > expected_sleeps_, is_asleep = state != 'R';
        ++ticks_;
        ticks_on_disk_ += state == 'D' ? 1 : 0;
        thread_->wakes += has_woken ? 1 : 0;
        ticks_running_ += is_asleep ? 0 : 1;
        thread_->is_stopped &= state == 'T' || state == 't';
        const bool was_asleep = std::exchange(is_asleep_, is_asleep);
        if (is_asleep && was_asleep && !has_woken && !order_.empty()) {
            expected_sleeps_ = sleeps;
            order_.push_back(order_.back());
            return false;
        }
        expected_sleeps_ = std::max(sleeps, is_asleep ? 0 : expected_sleeps_);
        return true;
    }

    void add(Snapshot snapshot) {
        error_ = snapshot.error;
        // The thread goes to sleep once for the pause, and once more in the call that it resumes.
        if (!snapshot.registers.empty()) expected_sleeps_ += 2;
        if (snapshot.pc == 0) return;
        snapshot.wants_lines = false;
        order_.push_back(snapshots_.size());
        snapshots_.push_back(std::move(snapshot));
    }

    Sampled take_snapshots(bool wants_lines) {
        taken_ = snapshots_.size();
        for (std::size_t i = 0; wants_lines && taken_ > 0 && i < 3; ++i) {
            snapshots_.push_back(Snapshot(snapshots_[order_[i * (order_.size() - 1) / 2]]));
            snapshots_.back().wants_lines = true;
        }
        thread_->share_on_disk = static_cast<double>(ticks_on_disk_) / ticks_;
        thread_->share_running = static_cast<double>(ticks_running_) / ticks_;
        if (taken_ == 0) thread_->error = error_;
        return {thread_->pid, std::move(snapshots_)};
    }

    void deliver(const std::vector<Stack>& stacks) {
        for (const std::size_t index : order_) {
            if (!stacks.at(index).empty()) thread_->stacks.push_back(stacks[index]);
        }
        thread_->with_lines.assign(stacks.begin() + static_cast<std::ptrdiff_t>(taken_), stacks.end());
    }

private:
    SampledThread* thread_;
    std::vector<Snapshot> snapshots_;
    std::vector<std::size_t> order_;  // for each sample, the index of its snapshot
    std::size_t taken_ = 0;
    std::int64_t expected_sleeps_ = 0;
    int ticks_ = 0, ticks_on_disk_ = 0, ticks_running_ = 0, error_ = 0;
    bool is_asleep_ = false;
};

void sample_once(const std::vector<SampledThread>& threads, std::vector<Series>& series) {
    std::vector<std::size_t> due;
    std::vector<pid_t> tids;
    for (std::size_t i = 0; i < series.size(); ++i) {
        if (!series[i].needs_snapshot()) continue;
        due.push_back(i);
        tids.push_back(threads[i].tid);
    }
    if (due.empty()) return;
    std::vector<Snapshot> snapshots = take_snapshots(tids);
    for (std::size_t i = 0; i < due.size(); ++i) series[due[i]].add(std::move(snapshots[i]));
}

}  // namespace

std::string sample_threads(std::vector<SampledThread>& threads, Duration length, bool wants_lines) {
    constexpr Duration kUsualInterval{50};
    if (threads.empty()) return "";
    std::vector<Series> series(threads.begin(), threads.end());
    const Duration sparse = std::min(length * std::ssize(threads) / kMaxSnapshots, length / 2);
    const Duration interval = kUsualInterval * (1 + sparse / kUsualInterval);
    const Time end = Clock::now() + length;
    sample_once(threads, series);
    do {
        sleep_until_next_moment(interval);
        sample_once(threads, series);
    } while (Clock::now() < end);

    std::vector<Sampled> sampled;
    for (Series& each : series) sampled.push_back(each.take_snapshots(wants_lines));
    const Unwound unwound = unwind(sampled);
    for (std::size_t i = 0; i < unwound.stacks.size(); ++i) series.at(i).deliver(unwound.stacks[i]);
    return unwound.error;
}

}  // namespace rankrun::launcher
