// The address that one job's ranks know as their PMIx server. It relays bytes to the real server, which
// lets that start only when a rank first asks for it: most of the cost of launching a plain program is saved.
//
// It also chooses when the library sees a disconnection. The library drops a vanished client from the fences
// in progress and lets them succeed, even if the client had finalized and the rank's next program is on its
// way. No setting turns that off. So a connection goes through these states:
//
//     stranger --it names the job--> open --the client exits--> spent --see below--> gone
//
// A spent one is closed if it had finalized, at a moment when no client waits for other ranks, and only once
// some rank has connected twice. The rest are closed when the job is over. Until the library has seen
// those closings, what clients send is kept here: see disconnects.hpp.
#pragma once

#include <list>
#include <map>

#include "io/connection.hpp"
#include "ranks/environment.hpp"
#include "serve/pmix/parser.hpp"
#include "serve/pmix/server.hpp"

namespace rankrun::launcher {

class PmixProxy {
public:
    /// Readies the real server for a rank's client, whose library has that major version, and returns its
    /// port; 0 if the job is over.
    using OpenServer = std::function<std::uint16_t(ProcId, int version)>;

    PmixProxy(EventLoop& loop, const Launch& launch, const NodeAssignment& node, HubCalls& hub,
              PmixDisconnects& disconnects, OpenServer open_server);

    void describe(ServerAddresses& addresses) const;
    /// Relays the last words of a rank that has died.
    Progress retire(int rank);
    /// Whether it waits here for other ranks.
    bool holds(int rank) const;
    /// The library has had a PMIx_Finalize() from this rank.
    void finalized(int rank);
    /// Closes every connection to the library.
    void hang_up();

private:
    struct Client {
        explicit Client(PmixParser reader) : parser(std::move(reader)) {}
        PmixParser parser;
        std::string request;  // what has yet to be passed on
        std::optional<Connection> rank_side, server_side;
        std::uint64_t spoke = 0;  // when, in the order of all clients' messages
        Listener::Ticket ticket;  // until it has named the job
        bool finalized = false;
    };
    void accept(os::UniqueFd socket);
    void relay(Client& client, std::string_view bytes);
    void admit(Client& client);
    void pass_on(Client& client);
    void connect(Client& client);
    void sweep_soon();
    void sweep();

    EventLoop& loop_;
    const Launch& launch_;
    const NodeAssignment& node_;
    HubCalls& hub_;
    PmixDisconnects& disconnects_;
    OpenServer open_server_;
    std::string namespace_;
    Listener listener_;
    std::list<Client> unauthenticated_, clients_;
    std::multimap<int, Client*> by_rank_;
    std::map<int, int> fences_;  // by rank, over all its connections
    int most_fences_ = 0;
    std::uint64_t messages_ = 0;
    bool sweep_due_ = false;
    Timer sweeper_;
    // Whether clients wait for disconnects_. Its task may outlast this gate, and so holds this only weakly.
    std::shared_ptr<bool> holding_ = std::make_shared<bool>(false);
};

}  // namespace rankrun::launcher
