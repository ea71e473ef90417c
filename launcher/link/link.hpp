// One authenticated connection between an agent and the hub, from either end.
#pragma once

#include "supervision/connection.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {

/// Both ends ping once a beat. Silence is counted in beats, not read off a clock, so that a job which was
/// suspended as a whole does not wake to find its links lost. An agent gives up before the hub does, so
/// its ranks are dead by the time that the hub says they are.
constexpr int kBeatsUntilHubGivesUp = 10;
constexpr int kBeatsUntilAgentGivesUp = 7;
/// From the rendezvous to an open link; discovery on a slow node happens in this time too.
constexpr int kBeatsToArrive = 60;

class Link {
public:
    /// `on_open` is called when the peer has shown the key. Only then do messages flow.
    Link(EventLoop& loop, os::UniqueFd socket, wire::Handshake::Role role, const std::string& key,
         Callback on_open, Connection::OnData on_message, Connection::OnClose on_close);

    Channel& channel() { return channel_; }
    bool admitted() const { return handshake_.accepted(); }
    /// Call once a beat. Returns the beats since the peer was last heard; a stranger counts as never heard.
    int count_beat();

private:
    void receive(std::string_view frame);

    wire::Handshake handshake_;
    Callback on_open_;
    Connection::OnData on_message_;
    Channel channel_;
    int silent_beats_ = 0;
};

}  // namespace rankrun::launcher
