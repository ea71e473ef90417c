// The address that one attempt's ranks know as their PMIx server. It relays bytes to the real server, which
// lets that start only when a rank first asks for it: most of the cost of launching a plain program is saved.
//
// It also hides disconnections. The server library drops a vanished client from the fences in progress and
// lets them succeed, even if the client had finalized and the rank's next program is on its way.
#pragma once

#include <list>
#include <map>

#include "os/environment.hpp"
#include "serve/pmix_server.hpp"
#include "serve/pmix_tap.hpp"
#include "supervision/connection.hpp"

namespace rankrun::launcher {

class PmixGate {
public:
    /// `start_server` readies the real server for this attempt, and returns its port.
    PmixGate(EventLoop& loop, const Launch& launch, const Seat& seat, ServerHooks hooks,
             std::function<std::uint16_t()> start_server);

    /// What PMIx_server_setup_fork() would set, apart from the rank.
    void describe(os::Environment& variables) const;
    /// Relays the last words of a rank that has died.
    Progress retire(int rank);

private:
    struct Client {
        explicit Client(PmixTap reader) : tap(std::move(reader)) {}
        PmixTap tap;
        std::string request;
        std::optional<Connection> rank_side, server_side;
    };
    void accept(os::UniqueFd socket);
    void relay(Client& client, std::string_view bytes);
    void admit(Client& client);
    void forget_finished();

    EventLoop& loop_;
    const Launch& launch_;
    const Seat& seat_;
    ServerHooks hooks_;
    std::function<std::uint16_t()> start_server_;
    std::uint16_t server_port_ = 0;
    Listener listener_;
    std::list<Client> strangers_, clients_;
    std::multimap<int, Client*> by_rank_;
    std::map<int, int> fences_;  // by rank, over all its connections
    int most_fences_ = 0, connected_ = 0;
};

}  // namespace rankrun::launcher
