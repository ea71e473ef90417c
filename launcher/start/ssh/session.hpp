// The starter's end of the ssh session to one host. Its states are:
//
//     connecting -> open    the relay's mark and a matching version have arrived
//     connecting -> over    ssh exits, or the relay has another version
//     open       -> over    Ended arrives, or the connection breaks or falls silent
#pragma once

#include <sys/resource.h>

#include "io/connection.hpp"
#include "os/environment.hpp"
#include "start/ssh/messages.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher::ssh {

class Session {
public:
    struct Handlers {
        Callback on_open;
        std::function<void(const Up&)> on_message;
        /// Called if the session fails before Ended has arrived.
        std::function<void(const std::string& why)> on_broken;
    };

    /// Runs `command` on this host. The command gets no terminal, so it cannot ask for a password.
    Session(EventLoop& loop, const std::vector<std::string>& command, const os::Environment& environment,
            rlimit open_files, Handlers handlers);

    void send(const Down& message) {
        if (is_open()) socket_->send(wire::frame(wire::encode(message)));
    }
    /// Call this at every heartbeat interval. It ends the session after more than `most_silent` silent
    /// intervals.
    void beat(int most_silent);
    /// Call this for each child that has been reaped. It ignores all but this session's ssh.
    void on_exit(pid_t pid, int code);
    /// Closes the connection, which the relay treats as the end of the starter.
    void close();

    bool is_open() const { return state_ == State::open; }
    bool is_over() const { return state_ == State::over; }
    /// Whether an sshd closed the connection before the login began.
    bool was_dropped() const { return was_dropped_; }

private:
    enum class State { connecting, open, over };
    void receive(std::string_view bytes);
    void read_stderr();
    void break_off(const std::string& why);

    Handlers handlers_;
    State state_ = State::connecting;
    pid_t pid_ = 0;
    std::optional<Connection> socket_;
    os::UniqueFd stderr_;
    std::optional<Watch> stderr_watch_;
    std::string received_;  // the start of kMark, or of a packet
    bool was_dropped_ = false;
    std::string said_;  // the tail of ssh's stderr
    wire::FrameReader frames_{kFrameLimit};
    int silent_beats_ = 0;
};

}  // namespace rankrun::launcher::ssh
