#include "inspect/motion.hpp"

#include <algorithm>

#include "inspect/folding.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

// A log or a heartbeat stays below these amounts, and a checkpoint or a data set does not.
constexpr std::int64_t kLeastIoBytes = std::int64_t{256} << 10, kLeastGrowth = std::int64_t{4} << 20;

bool do_wakes_mean_progress(const Folded& sample) {
    if (sample.wait == Wait::nothing) return !sample.awaits_gil;
    return sample.wait == Wait::ranks && is_condition_wait(sample);
}

// Some waits are renewed now and then, with other values on the stack. A data loader does that every 5 s.
bool is_renewed_wait(const std::vector<Folded>& samples, int wakes) {
    return std::ranges::all_of(samples, [wakes](const Folded& sample) {
        return sample.awaits_gil || (sample.wait == Wait::nothing && wakes <= 1 &&
                                     os::matches(sample.system_call, {"poll", "sem_*"}));
    });
}

}  // namespace

void judge_motion(RankLook& look, const SampledThread& main, const ResourceUse& used) {
    look.uses_cpu = used.cpu * 50 > used.time;
    look.works = used.io_bytes >= kLeastIoBytes || used.rss_bytes >= kLeastGrowth;
    std::vector<Folded> samples;
    for (const Stack& stack : main.stacks) samples.push_back(fold_native(stack));
    if (samples.empty()) {
        look.moved = main.is_busy() || main.wakes > 0;
        return;
    }
    const Whereabouts where = whereabouts_of(samples);
    look.samples = static_cast<int>(samples.size());
    const bool is_one_wait = where.polls || is_renewed_wait(samples, main.wakes);
    // A pause makes the kernel write the time that is left of a sleep into the caller's variables.
    look.fingerprint = is_one_wait || !where.waits ? 0 : samples[0].fingerprint;
    int numeric = 0;
    for (const Folded& sample : samples) {
        look.waiting += where.polls || sample.wait != Wait::nothing ? 1 : 0;
        look.wait = std::max(look.wait, sample.wait);
        look.moved |= !is_one_wait && sample.fingerprint != samples[0].fingerprint;
        numeric += sample.is_numeric && sample.system_call.empty() ? 1 : 0;
    }
    look.moved |= !is_one_wait && main.wakes > 0 && std::ranges::all_of(samples, do_wakes_mean_progress);
    if (where.waits) {
        look.moved |= used.has_printed();
        look.works = look.moved;
        return;
    }
    look.moved |= look.waiting > 0 || used.has_printed();
    look.works |= look.waiting > 0 || used.has_printed() || where.paths > kMostPathsOfASpin ||
                  2 * numeric > look.samples;
    look.rests =
        os::matches(samples[0].system_call, {"*sleep", "pause", "sig*", "accept*", "*select", "epoll_*"});
}

}  // namespace rankrun::launcher
