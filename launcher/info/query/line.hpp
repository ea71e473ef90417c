// rankrun-info's connection to an admin socket. It is either direct, or goes through a relay process, which
// srun or ssh may have started on another host.
#pragma once

#include <sys/types.h>

#include "inspect/admin_messages.hpp"
#include "os/environment.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::info {

constexpr const char* kNoAnswer = "it does not answer";

class Line {
public:
    /// `far_end` names the other end in messages.
    Line(os::UniqueFd socket, std::string far_end);
    Line(const std::vector<std::string>& relay, const os::Environment& environment, std::string far_end);
    Line(const Line&) = delete;
    Line& operator=(const Line&) = delete;
    ~Line();

    void send(const launcher::admin::Request& request);
    /// Returns the next message, or nothing if the deadline passes or the connection closes.
    std::optional<std::string> receive(launcher::Time deadline);
    /// Closes the sending side. A relay then exits by itself, and the destructor waits briefly for that.
    void hang_up();

    bool closed() const { return closed_; }
    int fd() const { return socket_.get(); }
    const std::string& far_end() const { return far_end_; }
    /// Returns why receive() returned nothing.
    std::string trouble() const;

private:
    os::UniqueFd socket_;
    std::string far_end_;
    pid_t relay_ = 0;
    launcher::admin::LineReader lines_{std::size_t{1} << 30};
    bool closed_ = false, greeted_ = false;
};

}  // namespace rankrun::info
