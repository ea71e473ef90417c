// A helper is this same program, started with a flag that selects its main function. Its stdin is a socket
// that keeps the bounds of messages. It does not die with its parent, and must end when that socket closes.
#pragma once

#include <sys/types.h>
#include <optional>
#include <span>
#include <string>

#include "os/environment.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

struct HelperProcess {
    struct Request {
        const char* flag = nullptr;
        bool is_watched = false;  ///< an event loop will watch `socket`
        pid_t group = 0;          ///< as in SpawnRequest
        bool is_sibling = false;
        std::span<const int> ignored;
    };

    /// Throws Error if the helper cannot be started.
    static HelperProcess start(const Request& request, const os::Environment& environment);

    os::UniqueFd socket;
    pid_t pid = 0;
};

/// Returns the next message, of at most `limit` bytes, or "" if the other end sends no more. Returns nothing
/// if `flags` has MSG_DONTWAIT and no message waits.
std::optional<std::string> receive_message(int socket, std::size_t limit, int flags = 0);
/// Never blocks. Returns false, with errno set, if the socket does not take the message.
bool post_message(int socket, std::string_view message);

}  // namespace rankrun::launcher
