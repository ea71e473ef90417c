// The socket at which a job's owner looks at it. No visitor can hold the launcher up: there is a limit to
// their number, and to what is kept for one that does not read.
#pragma once

#include <map>

#include "inspect/admin_messages.hpp"
#include "io/connection.hpp"
#include "job/events.hpp"

namespace rankrun::launcher {

class AdminSocket {
public:
    /// `job` and `launcher` go into its name. Throws Error if it cannot be opened.
    AdminSocket(EventLoop& loop, const std::string& job, int launcher,
                std::function<void(QueryRequest)> on_request);

    /// What visitors are told first.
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
