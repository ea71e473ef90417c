// The one owner of what a rank keeps for each peer in an epoch.
#pragma once

#include <ucp/api/ucp.h>

#include <optional>
#include <string>
#include <vector>

#include "direct_modex.hpp"
#include "rankrun/comm/link.hpp"
#include "roster.hpp"

namespace rankrun::comm {

/// The endpoints belong to the worker, which may outlive this but is never progressed after it.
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
    /// Connects if need be. Null if the link has failed.
    ucp_ep_h endpoint(int peer) {
        Link& link = links_[peer];
        return link.state == LinkState::connected ? link.endpoint : connect(peer);
    }
    void fail(int peer, const std::string& why);
    /// Begins to flush and close a link, and returns UCX's request for that.
    ucs_status_ptr_t close(int peer);
    /// Closes a link for good, without a flush, so that UCX ends its transfers.
    void sever(int peer);
    /// Takes over the counters of the peers that are still the same process. A newer incarnation starts anew.
    void inherit(const Links& old);

    /// Starts to watch a peer's beacon, if it is on this host.
    void watch(int peer);
    bool sends_retracted(int peer) const {
        return links_[peer].beacon && links_[peer].beacon->sends_retracted(roster_.epoch);
    }
    /// Fails the link if the peer's beacon tells that it is of no more use.
    void consult_beacon(int peer);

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
