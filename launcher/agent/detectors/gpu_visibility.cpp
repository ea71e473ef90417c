// Stops a job for which --gpu-visibility auto has guessed wrong. ranks/visibility_check.hpp says how that is
// recognized. The looks run in the background, because /proc and the driver can block.
#include "agent/detectors/detectors.hpp"

#include "ranks/visibility_check.hpp"

namespace rankrun::launcher {
namespace {

class VisibilityDetector : public Detector {
public:
    explicit VisibilityDetector(AgentParts& parts) : parts_(parts) {}

    void on_attempt() override {
        check_ = std::make_shared<VisibilityCheck>();
        timer_.start(check_->pause());
    }

    void on_stop() override {
        check_.reset();
        timer_.stop();
    }

private:
    void look() {
        std::vector<VisibilityCheck::Rank> ranks;
        std::set<int> gpus;
        bool guessed = false;
        for (const LocalRank& rank : parts_.local_ranks()) {
            guessed |= rank.guess.has_value();
            if (!rank.guess || rank.view.pid == 0) continue;
            ranks.push_back({rank.view.id.rank, rank.view.pid, *rank.guess, rank.gpus});
            if (rank.guess == GpuVisibility::all && gpus.empty()) gpus = parts_.placer->gpus();
        }
        if (!guessed) return;
        const auto verdict = std::make_shared<std::string>();
        parts_.loop.in_background(
            [verdict, ranks, gpus, check = check_, &placer = *parts_.placer] {
                *verdict = check->look(ranks, placer.gpu_use(gpus));
            },
            [this, verdict, check = check_](bool /*succeeded*/) {
                if (check != check_) return;
                if (verdict->empty()) return timer_.start(check_->pause());
                parts_.to_hub(StopRequest{kExitError, *verdict, SIGTERM});
            });
    }

    AgentParts& parts_;
    std::shared_ptr<VisibilityCheck> check_;  // of the running attempt
    Timer timer_{parts_.loop, [this] { look(); }};
};

}  // namespace

std::unique_ptr<Detector> detect_wrong_visibility(AgentParts& parts) {
    return parts.placer->has_visibility_to_guess() ? std::make_unique<VisibilityDetector>(parts) : nullptr;
}

}  // namespace rankrun::launcher
