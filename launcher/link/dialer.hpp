// Opens an authenticated connection to another launcher that may have several addresses. The dialer tries the
// addresses in order, and starts on the next one if an address does not answer quickly.
#pragma once

#include <list>

#include "link/keyed_channel.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

class Dialer {
public:
    struct Handlers {
        /// Called when the peer has authenticated at one address. The other attempts are dropped.
        std::function<void(KeyedChannel&)> on_open;
        Connection::OnData on_message;
        Connection::OnClose on_close;  ///< the connection that was opened has ended
        Callback on_no_way;            ///< every address has failed
    };

    /// Handlers may close the dialer, but must not destroy it.
    Dialer(EventLoop& loop, std::vector<os::Endpoint> addresses, std::string key, Handlers handlers);

    bool is_open() const { return open_; }
    /// Call these two only after `on_open`.
    KeyedChannel& channel() { return *candidates_.front().channel; }
    const os::Endpoint& address() const { return candidates_.front().address; }
    /// Whether something has accepted one of the connections, and that connection is still open.
    bool has_answer() const;
    /// Why a host refused this dialer, if one did. Of several refusals, the one that comes later in this list
    /// is kept, because it says more.
    enum class Refusal { none, no_listener, other_key, other_version };
    Refusal refusal() const { return refusal_; }
    bool was_refused() const { return refusal_ != Refusal::none; }
    /// Returns "; ADDRESS: WHY" for each address that was tried.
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
