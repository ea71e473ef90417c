// The starter's end of one host's ssh.
//
//     connecting --the relay's mark and version--> open --Ended, or the connection breaks or falls silent-->
//     over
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
        /// Instead of Ended.
        std::function<void(const std::string& why)> on_broken;
    };

    /// `command` is what to run here. It gets no terminal, so it cannot ask for a password.
    Session(EventLoop& loop, const std::vector<std::string>& command, const os::Environment& environment,
            rlimit open_files, Handlers handlers);

    void send(const Down& message) {
        if (is_open()) socket_->send(wire::frame(wire::encode(message)));
    }
    /// Call at every beat. It breaks off after so many silent ones.
    void beat(int most_silent);
    /// For a child that has been reaped.
    void on_exit(pid_t pid, int code);
    /// The relay takes this for the starter's end.
    void close();

    bool is_open() const { return state_ == State::open; }
    bool is_over() const { return state_ == State::over; }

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
    std::optional<std::string> before_mark_ = "";  // its end, until the mark has come
    std::string said_;                             // the end of ssh's stderr
    wire::FrameReader frames_{kFrameLimit};
    int silent_beats_ = 0;
};

}  // namespace rankrun::launcher::ssh
