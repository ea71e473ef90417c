#include "links.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <utility>

#include "tags.hpp"
#include "ucx/context.hpp"
#include "ucx/log.hpp"

namespace rankrun::comm {
namespace {

void mark_failed(Links::Link& link, const std::string& why) {
    if (link.state != LinkState::failed) link.failure = why;
    link.state = LinkState::failed;
}

void on_endpoint_error(void* argument, ucp_ep_h endpoint, ucs_status_t status) {
    Links::Link& link = *static_cast<Links::Link*>(argument);
    if (link.endpoint == endpoint) mark_failed(link, ucs_status_string(status) + take_ucx_complaint());
}

}  // namespace

Links::Links(ucp_worker_h worker, const Roster& roster, const AddressOf& address_of)
    : worker_(worker), roster_(roster), address_of_(address_of), links_(roster.members.size()) {
    const PeerAddress& own = roster.members[roster.rank].address;
    for (int peer = 0; peer < roster.size(); ++peer) {
        const PeerAddress& address = roster.members[peer].address;
        links_[peer].sees_beacon = peer != roster.rank && address.shares_host_with(own) &&
                                   !own.beacon.pid_namespace.empty() &&
                                   address.beacon.pid_namespace == own.beacon.pid_namespace;
    }
}

ucp_ep_h Links::connect(int peer) {
    return links_[peer].state == LinkState::failed ? nullptr : create_endpoint(peer);
}

[[gnu::noinline]] ucp_ep_h Links::create_endpoint(int peer) {
    Link& link = links_[peer];
    std::string address = roster_.members[peer].address.worker;
    try {
        if (address.empty()) address = address_of_(peer);
    } catch (const Error& error) {
        mark_failed(link, error.what());
        return nullptr;
    }
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.address = reinterpret_cast<const ucp_address_t*>(address.data());
    // The link to this rank itself uses UCX's loopback transport, which neither has nor needs error handling.
    params.err_mode = peer == roster_.rank ? UCP_ERR_HANDLING_MODE_NONE : UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = {on_endpoint_error, &link};
    if (const ucs_status_t status = ucp_ep_create(worker_, &params, &link.endpoint); status != UCS_OK) {
        link.endpoint = nullptr;
        mark_failed(link, ucs_status_string(status) + take_ucx_complaint());
        return nullptr;
    }
    if (link.state != LinkState::failed) link.state = LinkState::connected;
    return link.endpoint;
}

void Links::fail(int peer, const std::string& why) {
    mark_failed(links_[peer], why);
}

ucs_status_ptr_t Links::close(int peer) {
    Link& link = links_[peer];
    if (link.state != LinkState::connected) return nullptr;
    link.state = LinkState::closed;
    const ucp_request_param_t params{};
    return ucp_ep_close_nbx(std::exchange(link.endpoint, nullptr), &params);
}

void Links::sever(int peer) {
    Link& link = links_[peer];
    if (peer == roster_.rank || std::exchange(link.severed, true)) return;
    // Even if this rank never connected, UCX may have created an internal endpoint to answer the peer.
    // Creating an endpoint returns that one, so that it can be closed.
    if (link.endpoint == nullptr && create_endpoint(peer) == nullptr) return;
    mark_failed(link, "the link was cut");
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_EP_CLOSE_FLAG_FORCE;
    const ucs_status_ptr_t request = ucp_ep_close_nbx(std::exchange(link.endpoint, nullptr), &params);
    if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
}

void Links::inherit(const Links& old) {
    const std::vector<int>& before = old.roster_.launch_ranks;
    for (int peer = 0; peer < roster_.size(); ++peer) {
        const Member& member = roster_.members[peer];
        const auto found = std::lower_bound(before.begin(), before.end(), member.launch_rank);
        if (found == before.end() || *found != member.launch_rank) continue;
        const auto then = found - before.begin();
        if (old.roster_.members[then].incarnation == member.incarnation) {
            links_[peer].counters = old.links_[then].counters;
        }
    }
}

void Links::watch(int peer) {
    Link& link = links_[peer];
    if (link.sees_beacon && !link.beacon) link.beacon.emplace(roster_.members[peer].address.beacon);
}

void Links::consult_beacon(int peer) {
    if (!links_[peer].sees_beacon) return;
    watch(peer);
    if (sends_retracted(peer)) {
        fail(peer, "it gave up a send that was under way");
    } else if (BeaconView::is_out(roster_.members[peer].address.beacon)) {
        fail(peer, "it died or closed its communicator");
    }
}

void Links::probe(int peer) {
    ucp_ep_h const to = endpoint(peer);
    if (to == nullptr) return;
    const ucp_request_param_t plain{};
    const ucs_status_ptr_t request = ucp_tag_send_nbx(to, nullptr, 0, kProbeTag, &plain);
    if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
    if (UCS_PTR_IS_ERR(request))
        fail(peer, ucs_status_string(UCS_PTR_STATUS(request)) + take_ucx_complaint());
}

void Links::discard_probes() {
    constexpr int kRemove = 1;
    const ucp_request_param_t plain{};
    while (true) {
        ucp_tag_recv_info_t info;
        ucp_tag_message_h const message = ucp_tag_probe_nb(worker_, kProbeTag, ~ucp_tag_t{0}, kRemove, &info);
        if (message == nullptr) return;
        const ucs_status_ptr_t request = ucp_tag_msg_recv_nbx(worker_, nullptr, 0, message, &plain);
        if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
    }
}

LinkInfo Links::info(int peer) const {
    const Link& link = links_[peer];
    const Member& member = roster_.members[peer];
    LinkInfo info{member.launch_rank, member.incarnation, member.address.host, link.state, "", link.counters};
    if (link.state != LinkState::connected) return info;
    const auto print = [&](std::FILE* to) { ucp_ep_print_info(link.endpoint, to); };
    for (const std::string& lane : printed_transports(print, "lane[")) {
        // UCX prints a lane as TRANSPORT/DEVICE.PATH; drop the path.
        info.transport += (info.transport.empty() ? "" : "+") + lane.substr(0, lane.rfind('.'));
    }
    return info;
}

std::string Links::describe() const {
    constexpr std::array kStates = {"not connected", "connected", "failed", "closed"};
    std::string text;
    for (int peer = 0; peer < roster_.size(); ++peer) {
        const LinkInfo link = info(peer);
        const std::string& detail = link.state == LinkState::failed ? links_[peer].failure : link.transport;
        const LinkCounters& count = link.counters;
        text += fmt::format("{}: {}{}; sent {} ({} B), received {} ({} B), put {} B, got {} B\n",
                            roster_.name(peer), kStates.at(static_cast<std::size_t>(link.state)),
                            detail.empty() ? "" : ", " + detail, count.messages_sent, count.bytes_sent,
                            count.messages_received, count.bytes_received, count.bytes_put, count.bytes_got);
    }
    return text;
}

}  // namespace rankrun::comm
