// rankrun-info's end of a conversation with a door, or with a relay to one that srun or ssh has started.
#pragma once

#include <sys/types.h>

#include "inspect/admin_messages.hpp"
#include "os/environment.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::info {

class Line {
public:
    /// `far_end` is for messages.
    Line(os::UniqueFd socket, std::string far_end);
    Line(const std::vector<std::string>& relay, const os::Environment& environment, std::string far_end);
    Line(const Line&) = delete;
    Line& operator=(const Line&) = delete;
    ~Line();

    void send(const launcher::admin::Request& request);
    /// A message's bytes; nothing at the deadline, or if the line is closed.
    std::optional<std::string> receive(launcher::Time deadline);
    /// A relay then ends by itself, which the destructor gives it a moment for.
    void hang_up();

    bool closed() const { return closed_; }
    int fd() const { return socket_.get(); }
    const std::string& far_end() const { return far_end_; }
    /// Why nothing was received.
    std::string trouble() const;

private:
    os::UniqueFd socket_;
    std::string far_end_;
    pid_t relay_ = 0;
    launcher::admin::LineReader lines_{std::size_t{1} << 30};
    bool closed_ = false, greeted_ = false;
};

}  // namespace rankrun::info
