// The hub's end of the links. It answers probes, and drops strangers silently.
#pragma once

#include <list>

#include "link/keyed_channel.hpp"
#include "link/liveness.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

class HubLinks {
public:
    struct Handlers {
        std::function<void(const Arrival&)> on_arrival;
        std::function<void(int launcher, Stamped<Event>)> on_event;
        std::function<void(int launcher, const std::string& why)> on_lost;
    };

    HubLinks(EventLoop& loop, os::UniqueFd listener, std::string key, int launchers, Clock::duration timeout,
             Handlers handlers);

    /// Skips the launchers that are not linked.
    void send(const std::vector<int>& launchers, const ToAgent& message);
    /// The hub's address as the other launchers reached it; loopback only if all of them used that.
    const std::string& reached_address() const { return reached_address_; }
    /// Turns away every launcher that has not arrived yet.
    void stop_admitting();
    /// Calls `done` once every agent has closed its link, and so has read all that was sent, or is lost.
    void when_closed(Callback done);

private:
    struct Peer {
        std::optional<KeyedChannel> channel;
        int launcher = -1;  // for a stranger or a probe
        Silence silence;
        Ping latest;
    };
    void accept(os::UniqueFd socket);
    void receive(Peer& peer, std::string_view frame);
    void admit(Peer& peer, const Arrival& arrival);
    void answer(Peer& peer, const Probe& probe);
    void drop(Peer& peer, const std::string& why);
    void beat();
    Peer* linked(int launcher) const;

    EventLoop& loop_;
    std::string key_, reached_address_ = "127.0.0.1";
    Clock::duration beat_;
    Handlers handlers_;
    std::optional<Listener> listener_;
    std::list<Peer> peers_;
    std::vector<Peer*> linked_;
    std::vector<bool> arrived_;
    Timer timer_;
    Callback when_closed_;
};

}  // namespace rankrun::launcher
