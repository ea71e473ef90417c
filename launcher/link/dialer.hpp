// Finds the way to the hub. It tries the addresses in order, without waiting long for any.
#pragma once

#include <list>

#include "link/keyed_channel.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

class Dialer {
public:
    struct Handlers {
        /// The hub has proved itself at one address; the others are dropped.
        std::function<void(KeyedChannel&)> on_open;
        Connection::OnData on_message;
        Connection::OnClose on_close;  ///< of that connection
        Callback on_no_way;            ///< every address has failed
    };

    /// Handlers may close the dialer, but must not destroy it.
    Dialer(EventLoop& loop, std::vector<os::Endpoint> addresses, std::string key, Handlers handlers);

    bool is_open() const { return open_; }
    /// These two are for after `on_open`.
    KeyedChannel& channel() { return *candidates_.front().channel; }
    const os::Endpoint& address() const { return candidates_.front().address; }
    /// Whether something has accepted a connection that is still open.
    bool has_answer() const;
    /// Why a host turned this dialer away, if one did. A later value is more telling.
    enum class Refusal { none, no_listener, other_key, other_version };
    Refusal refusal() const { return refusal_; }
    bool was_refused() const { return refusal_ != Refusal::none; }
    /// "; ADDRESS: WHY" for each that was tried.
    std::string failures() const;
    void close();
    /// Like close(), but the peer sees a reset.
    void abort();

private:
    struct Candidate {
        os::Endpoint address;
        os::UniqueFd socket;
        std::optional<Watch> connected;
        std::optional<KeyedChannel> channel;
        std::string failure;
    };
    void try_next();
    void greet(Candidate& candidate);
    void adopt(Candidate& candidate);
    void fail(Candidate& candidate, const std::string& why);
    void fail(Candidate& candidate, int code);

    EventLoop& loop_;
    std::vector<os::Endpoint> addresses_;
    std::string key_;
    Handlers handlers_;
    std::list<Candidate> candidates_;
    bool open_ = false;
    Refusal refusal_ = Refusal::none;
    Timer stagger_;
};

}  // namespace rankrun::launcher
