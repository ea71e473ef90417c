// Under --failover, where a launcher turns when it has lost its hub: to each of the heirs in order, and never
// back. All go the same way, so those that can reach each other come to the same one.
#pragma once

#include "job/legacy.hpp"

namespace rankrun::launcher {

/// For an heir to take a link. It may have lost the hub a little later.
constexpr int kBeatsForHeir = 10;

class Succession {
public:
    void learn(const Legacy& legacy) { legacy_ = legacy; }
    /// Null until one has been learnt. It includes what this launcher has seen since.
    const Legacy* legacy() const { return legacy_ ? &*legacy_ : nullptr; }

    /// The hub, or the heir that was last returned, is lost. Null if no heir is left.
    const Heir* next(bool exited) {
        if (!legacy_) return nullptr;
        Standing& lost = legacy_->launchers.at(static_cast<std::size_t>(following_));
        lost.exited = exited;
        lost.was_hub = following_ == legacy_->hub;
        if (lost.exited || lost.was_hub) lost.state = Standing::State::lost;
        for (const Heir& heir : legacy_->heirs) {
            if (heir.launcher <= following_ ||
                legacy_->launchers.at(heir.launcher).state == Standing::State::lost)
                continue;
            following_ = heir.launcher;
            return &heir;
        }
        return nullptr;
    }

private:
    std::optional<Legacy> legacy_;
    int following_ = 0;
};

}  // namespace rankrun::launcher
