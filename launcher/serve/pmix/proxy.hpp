// The PMIx proxy listens at the address that one job's ranks know as their PMIx server, and relays bytes to
// the real server. The real server can therefore start when the first rank connects, which saves most of the
// cost of launching a program that does not use PMIx.
//
// The proxy also controls when the library sees a disconnection. The library removes a vanished client from
// the fences in progress and lets them succeed, even if the client had finalized and the rank's next program
// is about to connect. No setting turns that off. So a connection goes through these states:
//
//     unauthenticated -> open      the client names this job in its connection request
//     open            -> spent     the client exits, but the connection to the library stays open
//     spent           -> closed    the proxy closes the connection to the library
//
// While the job runs, the proxy closes a spent connection only if all of these hold:
//
// - Its client had finalized.
// - No client is waiting for other ranks.
// - Some rank has connected twice.
//
// The remaining connections are closed when the job is over. Until the library has handled a disconnection,
// the proxy holds back whatever clients send; disconnects.hpp explains why.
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
    /// Prepares the real server for a client of the given rank and major PMIx version. Returns the server's
    /// port, or 0 if the job is over.
    using OpenServer = std::function<std::uint16_t(ProcId, int version)>;

    PmixProxy(EventLoop& loop, const Launch& launch, const NodeAssignment& node, HubCalls& hub,
              PmixDisconnects& disconnects, OpenServer open_server);

    void describe(ServerAddresses& addresses) const;
    /// Relays the last messages of a rank that has died.
    Progress retire(int rank);
    /// Returns whether the rank is waiting for other ranks in a PMIx call.
    bool holds(int rank) const;
    /// Records that the library has received a PMIx_Finalize() from this rank.
    void finalized(int rank);
    /// Closes every connection to the library.
    void hang_up();

private:
    struct Client {
        explicit Client(PmixParser reader) : parser(std::move(reader)) {}
        PmixParser parser;
        std::string request;  // bytes that have not been forwarded to the library yet
        std::optional<Connection> rank_side, server_side;
        std::uint64_t spoke = 0;  // the value of messages_ when this client last sent something
        Listener::Ticket ticket;  // held until the client has named this job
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
    std::map<int, int> fences_;  // by rank, summed over all of the rank's connections
    int most_fences_ = 0;
    std::uint64_t messages_ = 0;
    bool sweep_due_ = false;
    Timer sweeper_;
    // Whether clients are waiting for disconnects_. The task that resumes them may outlive this proxy, so it
    // holds a weak pointer to this flag.
    std::shared_ptr<bool> holding_ = std::make_shared<bool>(false);
};

}  // namespace rankrun::launcher
