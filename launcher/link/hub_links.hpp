// The hub's end of the links. It listens until every launcher has arrived, and drops strangers silently.
#pragma once

#include <list>

#include "link/link.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

class HubLinks {
public:
    struct Handlers {
        std::function<void(int launcher, ToHub)> on_message;  ///< the first is an Arrival
        std::function<void(int launcher, const std::string& why)> on_lost;
    };

    HubLinks(EventLoop& loop, os::UniqueFd listener, std::string key, int launchers, Clock::duration timeout,
             Handlers handlers);

    /// Does nothing for a launcher that is not linked.
    void send(int launcher, std::string_view encoded);
    /// The hub's address as the other launchers reached it; loopback only if all of them used that.
    const std::string& reached_address() const { return reached_address_; }
    /// Turns away every launcher that has not arrived yet.
    void stop_admitting();
    /// Calls `done` once every agent has closed its link, and so has read all that was sent, or is lost.
    void when_closed(Callback done);

private:
    struct Peer {
        std::optional<Link> link;
        int launcher = -1;
    };
    void accept(os::UniqueFd socket);
    void receive(Peer& peer, std::string_view frame);
    void admit(Peer& peer, const Arrival& arrival);
    void drop(Peer& peer, const std::string& why);
    void beat();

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
