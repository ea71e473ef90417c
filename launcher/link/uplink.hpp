// An agent's end of its link. It tries the hub's addresses in order, without waiting long for any, and keeps
// the first at which the hub proves itself.
#pragma once

#include <list>

#include "link/link.hpp"
#include "link/messages.hpp"
#include "link/rendezvous.hpp"

namespace rankrun::launcher {

class Uplink {
public:
    struct Handlers {
        std::function<void(ToAgent)> on_message;
        /// Called once. If `cut_off`, the hub may be alive and going on without this launcher: the link was
        /// silent, or this process was frozen until just now.
        std::function<void(const std::string& why, bool cut_off)> on_lost;
    };

    Uplink(EventLoop& loop, Invitation invitation, int launcher, Clock::duration timeout, Handlers handlers);

    /// Queues until the link is open.
    void send(const ToHub& message);
    void close();

private:
    struct Attempt {
        std::string address;
        os::UniqueFd socket;
        std::optional<Watch> connected;
        std::optional<Link> link;
        bool failed = false;
    };
    void try_next();
    void greet(Attempt& attempt);
    void adopt(Attempt& attempt);
    void fail(Attempt& attempt, const std::string& why);
    void give_up_connecting();
    void lose(const std::string& why, bool cut_off);
    void beat();
    bool was_frozen() const;

    EventLoop& loop_;
    Invitation invitation_;
    Clock::duration beat_;
    Handlers handlers_;
    std::list<Attempt> attempts_;
    Link* link_ = nullptr;
    std::vector<std::string> queued_;
    std::string failures_;
    int beats_connecting_ = 0;
    Clock::time_point last_beat_ = Clock::now();
    int beats_since_thaw_ = kBeatsUntilHubGivesUp;
    bool closed_ = false;
    Timer stagger_, timer_;
};

}  // namespace rankrun::launcher
