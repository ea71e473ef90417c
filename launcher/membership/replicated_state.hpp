// The state that the leader replicates to every launcher. Under --failover it holds everything that a
// successor needs. Otherwise it holds only the job's outcome, so that every launcher has the exit code even
// if the leader dies before sending Finish.
//
// Every launcher that is present is a voter. The set of voters changes by joint consensus, as in Raft: during
// a change, a quorum is needed among both the old voters and the new. A leader needs half of the voters, and
// a candidate needs more than half, so they cannot both have a quorum. Launchers that are known to have
// exited are not counted.
#pragma once

#include <functional>

#include "job/orders.hpp"

namespace rankrun::launcher {

/// A random id, which is new each time that a launcher is started.
using LauncherId = std::uint64_t;

/// Where a launcher listens.
struct Contact {
    int launcher = 0;
    std::string host, host_id;
    std::vector<std::string> addresses;  ///< in order of preference
    bool on_loopback = false;            ///< the launcher also listens on the loopback interface
    std::uint16_t port = 0;

    bool is_same(const Contact& other) const {
        return port == other.port && host_id == other.host_id && addresses == other.addresses;
    }
    void fields(auto& io) { io(launcher, host, host_id, addresses, on_loopback, port); }
};

struct Member {
    LauncherId id = 0;  ///< 0 until the launcher has connected
    std::optional<int> node_rank;
    bool present = false;
    bool exited = false;
    bool votes = false, voted = false;  ///< whether it is among the new voters, and among the old ones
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
    std::vector<Member> members;      ///< indexed by launcher
    std::vector<Contact> candidates;  ///< the launchers that may be elected, in order of precedence
    std::optional<JobState> job;      ///< empty without --failover
    std::optional<Finish> outcome;    ///< set once the job is ending
    void fields(auto& io) { io(version, leader, members, candidates, job, outcome); }
};

enum class Quorum { half, majority };

/// Returns a lower bound on how many more voters must agree, or 0 if there is a quorum.
int votes_missing(const std::vector<Member>& members, Quorum quorum,
                  const std::function<bool(int launcher)>& agrees);

/// Returns the time until which at least half of the voters hold a lease, among both the old voters and the
/// new.
Time quorum_lease(const std::vector<Member>& members, const std::function<Time(int launcher)>& lease_of);

}  // namespace rankrun::launcher
