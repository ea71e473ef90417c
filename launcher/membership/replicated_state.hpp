// What the leader replicates to every launcher. Under --failover it is all that a successor needs. Otherwise
// it is only the job's outcome, so that a launcher has the exit code even if the leader dies before Finish.
//
// Every launcher that is present votes. The voters change by joint consensus, as in Raft: while a change is
// under way, a quorum is needed among both the old voters and the new. A leader needs half of the voters, and
// a candidate more than half, so the two cannot both have enough. Those known to have exited are not counted.
#pragma once

#include <functional>

#include "job/orders.hpp"

namespace rankrun::launcher {

/// Random, and new each time that a launcher is started.
using LauncherId = std::uint64_t;

/// Where a launcher listens.
struct Contact {
    int launcher = 0;
    std::string host, host_id;
    std::vector<std::string> addresses;  ///< best first
    bool on_loopback = false;            ///< it listens there as well
    std::uint16_t port = 0;

    bool is_same(const Contact& other) const {
        return port == other.port && host_id == other.host_id && addresses == other.addresses;
    }
    void fields(auto& io) { io(launcher, host, host_id, addresses, on_loopback, port); }
};

struct Member {
    LauncherId id = 0;  ///< 0 until it has come
    std::optional<int> node_rank;
    bool present = false;
    bool exited = false;
    bool votes = false, voted = false;  ///< it is among the new voters; among the old ones
    void fields(auto& io) { io(id, node_rank, present, exited, votes, voted); }
};

/// Of two states, the one with the greater version is the newer.
struct Version {
    int term = 0;
    std::int64_t index = 0;
    auto operator<=>(const Version&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
    void fields(auto& io) { io(term, index); }
};

struct ReplicatedState {
    Version version;
    int leader = 0;
    std::vector<Member> members;      ///< by launcher
    std::vector<Contact> candidates;  ///< those that may be elected, in order of precedence
    std::optional<JobState> job;      ///< none without --failover
    std::optional<Finish> outcome;    ///< once the job is ending
    void fields(auto& io) { io(version, leader, members, candidates, job, outcome); }
};

enum class Quorum { half, majority };

/// How many more voters must agree, at least. It is 0 if there is a quorum.
int votes_missing(const std::vector<Member>& members, Quorum quorum,
                  const std::function<bool(int launcher)>& agrees);

/// Until when half of the voters hold a lease.
Time quorum_lease(const std::vector<Member>& members, const std::function<Time(int launcher)>& lease_of);

}  // namespace rankrun::launcher
