// A launcher's part in looking at its job: the door, its own ranks' share of each answer, and
// --stall-timeout. What is slow runs in the background, and nothing that goes wrong there costs the job
// anything.
#pragma once

#include "agent/attempt.hpp"
#include "inspect/door.hpp"
#include "inspect/followers.hpp"
#include "inspect/stall_watch.hpp"

namespace rankrun::launcher {

class Looks {
public:
    Looks(AgentParts& parts, const std::optional<Attempt>& attempt);

    /// For each attempt, before its ranks start.
    void begin(const Launch& launch);
    void ranks_are_stopping() { stalls_.end(); }
    void ranks_are_gone() { followers_.flush(); }

    void obey(const Look& look);
    void obey(const Seen& seen) { door_ ? door_->answer(seen) : void(); }

private:
    void open_door(const Launch& launch);
    std::vector<LocalRank> local_ranks() const {
        return attempt_ ? attempt_->local_ranks() : std::vector<LocalRank>();
    }
    std::function<Sight()> work_for_ranks() const;
    std::function<Sight()> work_for_stacks() const;
    void answer_later(const Look& look);

    AgentParts& parts_;
    const std::optional<Attempt>& attempt_;
    std::optional<Door> door_;
    bool has_marker_ = false;
    Followers followers_;
    StallWatch stalls_;
    std::map<Inquiry::Kind, std::vector<Look>> waiting_;  // for work that has begun, and serves them all
};

}  // namespace rankrun::launcher
