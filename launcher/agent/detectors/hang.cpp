// The detector for --hang-timeout. A rank counts as hung if it uses the rankrun library and its heartbeats
// stop, or if it stays stopped by a signal. Silence is measured in timer ticks, so the time for which the
// launcher itself was suspended does not count.
#include "agent/detectors/detectors.hpp"

#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

class HangDetector : public Detector {
public:
    HangDetector(AgentParts& parts, Duration limit) : parts_(parts), limit_(limit) {}

    void on_rank(ProcId id, RankSign sign) override {
        Watched& rank = watched_[id];
        if (sign == RankSign::heard) rank.silent_ticks = 0;
        if (sign == RankSign::connected || sign == RankSign::disconnected)
            rank.beats = sign == RankSign::connected;
        if (sign == RankSign::stopped || sign == RankSign::continued)
            rank.stopped = sign == RankSign::stopped;
        if (sign == RankSign::ended || (!rank.beats && !rank.stopped)) watched_.erase(id);
        if (!timer_.active()) timer_.start(Clock::duration(limit_) / kTicksPerLimit);
    }

private:
    static constexpr int kTicksPerLimit = 8;

    struct Watched {
        bool beats = false, stopped = false;
        int silent_ticks = 0;
    };

    void tick() {
        const std::string what =
            "was silent for " + duration_text(limit_) + " (--hang-timeout), and was killed";
        for (auto& [id, rank] : watched_) {
            rank.silent_ticks = parts_.ranks.paused() ? 0 : rank.silent_ticks + 1;
            if (rank.silent_ticks > kTicksPerLimit)
                parts_.ranks.fail_rank(id, Reason::hang, kExitTimeout, what);
        }
        if (!watched_.empty()) timer_.start(Clock::duration(limit_) / kTicksPerLimit);
    }

    AgentParts& parts_;
    Duration limit_;
    std::map<ProcId, Watched> watched_;
    Timer timer_{parts_.loop, [this] { tick(); }};
};

}  // namespace

std::unique_ptr<Detector> detect_hangs(AgentParts& parts, const Timeouts& timeouts) {
    return timeouts.hang.count() > 0 ? std::make_unique<HangDetector>(parts, timeouts.hang) : nullptr;
}

}  // namespace rankrun::launcher
