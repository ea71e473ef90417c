// The roll call's messages, and the end of it that answers: see start/roll_call.hpp.
#pragma once

#include <list>

#include "link/invitation.hpp"
#include "link/keyed_channel.hpp"

namespace rankrun::launcher {

struct Caller {
    std::string job, host;
    std::optional<int> number;
    std::string program;      ///< for messages
    std::string fingerprint;  ///< equal for the launchers of one job
    void fields(auto& io) { io(job, host, number, program, fingerprint); }
};

struct Roll {
    std::string refusal;
    int launcher = 0, launchers = 0;
    Invitation invitation;
    void fields(auto& io) { io(refusal, launcher, launchers, invitation); }
};

class RollDesk {
public:
    struct Visitor {
        std::optional<KeyedChannel> channel;
        std::optional<Caller> caller;  ///< once it has been put on the roll

        void answer(const Roll& roll);
    };
    struct Handlers {
        /// For one that means this job.
        std::function<void(Visitor&, Caller)> on_call;
        std::function<void(bool had_another_key)> on_gone;
    };

    /// `own` is this launcher as a caller, and `most` how many may be on the roll.
    RollDesk(EventLoop& loop, os::UniqueFd socket, std::string key, Caller own, int most, Handlers handlers);

    /// Those on the roll that are still there.
    std::vector<Visitor*> present();

private:
    void accept(os::UniqueFd socket);

    EventLoop& loop_;
    std::string key_;
    Caller own_;
    int most_;
    Handlers handlers_;
    std::list<Visitor> visitors_;
    Listener listener_;
};

}  // namespace rankrun::launcher
