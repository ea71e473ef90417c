// Serves one attempt's ranks on the control socket (wire/control.hpp). The hub makes all decisions. This
// server relays messages in both directions, and keeps enough state to update a rank that connects late.
#pragma once

#include <list>
#include <map>
#include <set>

#include "io/connection.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

class ControlServer {
public:
    ControlServer(EventLoop& loop, std::string path, const Launch& launch, const NodeAssignment& node,
                  ServerHooks hooks);
    ControlServer(const ControlServer&) = delete;
    ControlServer& operator=(const ControlServer&) = delete;
    ~ControlServer() { ::unlink(path_.c_str()); }

    const std::string& path() const { return path_; }
    void tell(const control::ToRank& message);
    /// Relays the last messages of a rank that has died. The rank's next process counts as a replacement.
    void retire(int rank);

private:
    struct Client {
        std::optional<Channel> channel;
        int rank = -1;
    };
    void accept(os::UniqueFd socket);
    void receive(Client& client, std::string_view frame);
    void welcome(Client& client, const control::Hello& hello);
    /// Detaches a client from its rank. Returns whether the client was that rank's last open communicator.
    bool dismiss(Client& client);

    EventLoop& loop_;
    std::string path_;
    int job_;
    const NodeAssignment& node_;

    ServerHooks hooks_;
    control::Welcome welcome_;
    std::optional<control::Revoke> revoke_;
    control::Finished finished_;
    std::set<int> replaced_;
    Listener listener_;
    std::list<Client> clients_;
    std::multimap<int, Client*> by_rank_;
};

}  // namespace rankrun::launcher
