// Holds all per-peer state of one epoch: each link's endpoint, state, counters and view of the peer's beacon.
#pragma once

#include <ucp/api/ucp.h>

#include <optional>
#include <string>
#include <vector>

#include "direct_modex.hpp"
#include "rankrun/comm/link.hpp"
#include "roster.hpp"

namespace rankrun::comm {

/// The UCX worker owns the endpoints. It may outlive this object, but is never progressed afterwards.
class Links {
public:
    struct Link {
        ucp_ep_h endpoint = nullptr;
        LinkState state = LinkState::unconnected;
        LinkCounters counters;
        bool severed = false;
        bool sees_beacon = false;
        std::optional<BeaconView> beacon;
        std::string failure;
    };

    Links(ucp_worker_h worker, const Roster& roster, const AddressOf& address_of);
    Links(const Links&) = delete;
    Links& operator=(const Links&) = delete;

    Link& operator[](int peer) { return links_[peer]; }
    /// Returns the endpoint to `peer`, and connects first if necessary. Returns null if the link has failed.
    ucp_ep_h endpoint(int peer) {
        Link& link = links_[peer];
        return link.state == LinkState::connected ? link.endpoint : connect(peer);
    }
    void fail(int peer, const std::string& why);
    /// Starts to flush and close a link, and returns the UCX request for that.
    ucs_status_ptr_t close(int peer);
    /// Closes a link permanently and without a flush, which makes UCX end the link's transfers.
    void sever(int peer);
    /// Copies the previous epoch's counters for the peers that are still the same process. The counters of a
    /// replaced peer start at zero.
    void inherit(const Links& old);

    /// Maps a peer's beacon, if the peer is on this host.
    void watch(int peer);
    bool sends_retracted(int peer) const {
        return links_[peer].beacon && links_[peer].beacon->sends_retracted(roster_.epoch);
    }
    /// Marks the link as failed if the peer's beacon shows that the peer is gone or has abandoned a send.
    void consult_beacon(int peer);

    /// Sends the peer an empty message, which makes the link fail if the peer is gone.
    void probe(int peer);
    /// Frees the messages that other ranks' probe() has sent.
    void discard_probes();

    LinkInfo info(int peer) const;
    std::string describe() const;

private:
    ucp_ep_h connect(int peer);
    ucp_ep_h create_endpoint(int peer);

    ucp_worker_h worker_;
    const Roster& roster_;
    const AddressOf& address_of_;
    std::vector<Link> links_;  // never resized: UCX's error callbacks point into it
};

}  // namespace rankrun::comm
