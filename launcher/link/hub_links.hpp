// The hub's end of the links. It answers probes, and drops strangers silently.
#pragma once

#include <list>

#include "link/dispatch.hpp"
#include "link/liveness.hpp"
#include "link/messages.hpp"

namespace rankrun::launcher {

class HubLinks {
public:
    struct Handlers {
        /// The address is empty for this host.
        std::function<void(const Arrival&, const std::string& address)> on_arrival;
        std::function<void(int launcher, Stamped<Event>)> on_event;
        std::function<void(int launcher, const std::string& why, bool closed)> on_lost;
        /// The launcher has heard the hub at or after that time.
        std::function<void(int launcher, Time)> on_echo;
        /// Whether the agents' leases may be renewed.
        std::function<bool()> is_backed;
    };
    struct Members {
        int launchers = 1, own = 0;
        std::optional<int> first_latecomer;  ///< if launchers may join: those from here on are given numbers
    };

    HubLinks(EventLoop& loop, os::UniqueFd listener, std::string key, Members members,
             Clock::duration timeout, Handlers handlers);

    /// Skips the launchers that are not linked.
    void send(const std::vector<int>& launchers, const ToAgent& message);
    /// The hub's address as the other launchers reached it; loopback only if all of them used that.
    const std::string& reached_address() const { return reached_address_; }
    /// Turns away every launcher that has not arrived yet.
    void stop_admitting();
    void send_to_all(const ToAgent& message);
    /// Calls `done` once every agent has closed its link, and so has read all that was sent, or is lost.
    void when_closed(Callback done);

private:
    struct Peer {
        std::optional<KeyedChannel> channel;
        int launcher = -1;  // for a stranger or a probe
        DepotAddress depot;
        Silence silence;
        Ping latest;
        Time accepted = Clock::now();
    };
    void accept(os::UniqueFd socket);
    void receive(Peer& peer, std::string_view frame);
    void admit(Peer& peer, Arrival arrival);
    void answer(Peer& peer, const Probe& probe);
    void drop(Peer& peer, const std::string& why, bool closed);
    Ping answer_to(const Ping& ping) const;
    void beat();
    Peer* linked(int launcher) const;

    EventLoop& loop_;
    std::string key_, reached_address_ = "127.0.0.1";
    Clock::duration beat_;
    Handlers handlers_;
    std::optional<int> first_latecomer_;
    std::optional<Listener> listener_;
    std::list<Peer> peers_;
    std::vector<Peer*> linked_;
    int linked_count_ = 0;
    std::vector<bool> arrived_;
    Dispatch dispatch_;
    Timer timer_;
    Callback when_closed_;
};

}  // namespace rankrun::launcher
