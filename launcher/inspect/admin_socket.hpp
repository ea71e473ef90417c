// The admin socket, through which a job's owner inspects the job with rankrun-info. No client can hold up the
// launcher: the number of clients is limited, and so is the data buffered for a client that does not read.
#pragma once

#include <map>

#include "inspect/admin_messages.hpp"
#include "io/connection.hpp"
#include "job/events.hpp"

namespace rankrun::launcher {

class AdminSocket {
public:
    /// `job` and `launcher` become part of the socket's name. Throws Error if the socket cannot be opened.
    AdminSocket(EventLoop& loop, const std::string& job, int launcher,
                std::function<void(QueryRequest)> on_request);

    /// Returns the message that each client receives when it connects.
    admin::Greeting& greeting() { return greeting_; }
    void answer(const QueryReply& reply);

private:
    struct Client {
        std::optional<Connection> connection;
        admin::LineReader lines{std::size_t{1} << 20};
        bool waits = false, missed_output = false;
    };
    void admit(os::UniqueFd socket);
    void hear(std::uint64_t id, std::string_view bytes);

    EventLoop& loop_;
    std::function<void(QueryRequest)> on_request_;
    admin::Greeting greeting_;
    std::map<std::uint64_t, Client> clients_;
    std::uint64_t admitted_ = 0;
    Listener listener_;
};

}  // namespace rankrun::launcher
