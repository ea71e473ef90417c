#include "roster.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <tuple>

#include "rankrun/error.hpp"

namespace rankrun::comm {
namespace {

int common_cpus(const std::string& a, const std::string& b) {
    int count = 0;
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
        count += std::popcount(static_cast<unsigned char>(a[i] & b[i]));
    }
    return count;
}

}  // namespace

Roster::Roster(std::uint32_t number, std::vector<Member> all, int own_launch_rank)
    : epoch(number), members(std::move(all)), ring(members.size()) {
    std::map<std::pair<std::string, std::string>, int> hosts;
    std::vector<std::tuple<int, int, int>> places;
    for (const Member& member : members) {
        const PeerAddress& address = member.address;
        const int host = hosts.try_emplace({address.host, address.boot_id}, hosts.size()).first->second;
        places.emplace_back(host, address.node_rank, address.ring_position);
        launch_ranks.push_back(member.launch_rank);
    }
    nodes = static_cast<int>(hosts.size());
    rank = static_cast<int>(std::find(launch_ranks.begin(), launch_ranks.end(), own_launch_rank) -
                            launch_ranks.begin());
    if (rank == size()) throw ProtocolError("the launcher left this rank out of the new epoch");

    std::iota(ring.begin(), ring.end(), 0);
    std::sort(ring.begin(), ring.end(),
              [&](int a, int b) { return std::tie(places[a], a) < std::tie(places[b], b); });
    ring_index = static_cast<int>(std::find(ring.begin(), ring.end(), rank) - ring.begin());

    const PeerAddress& own = members[rank].address;
    const auto competitors = std::count_if(members.begin(), members.end(), [&](const Member& other) {
        return other.address.shares_host_with(own) && common_cpus(other.address.cpus, own.cpus) > 0;
    });
    has_own_core = competitors <= common_cpus(own.cpus, own.cpus);
}

std::string Roster::name(int peer) const {
    const Member& member = members[peer];
    const std::string launched =
        member.launch_rank == peer ? "" : " (launch rank " + std::to_string(member.launch_rank) + ")";
    return "rank " + std::to_string(peer) + launched + " on " + member.address.host;
}

}  // namespace rankrun::comm
