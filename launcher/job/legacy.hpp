// Under --failover: what every launcher is told, so that one of them can carry on if the hub is lost.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/role.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

/// A launcher that may become the hub, and where it would listen.
struct Heir {
    int launcher = 0;
    std::string host, host_id;
    std::vector<std::string> addresses;
    bool on_loopback = false;
    std::uint16_t port = 0;
    void fields(auto& io) { io(launcher, host, host_id, addresses, on_loopback, port); }
};

/// A launcher's share of the whole job, which outlasts that launcher.
struct Post {
    int launcher = kNoLauncher;
    int ranks = 0;
    int gpus = 0;               ///< how many GPU slots they need
    bool follows_gpus = false;  ///< its launcher runs a rank for each that is healthy
    std::vector<int> numbers;   ///< Seat's
    bool shares_gpus = false;   ///< the job asked for more ranks here than there are GPUs
    int omitted = 0;            ///< how many of its ranks do not run, for lack of healthy GPUs
    void fields(auto& io) { io(launcher, ranks, gpus, follows_gpus, numbers, shares_gpus, omitted); }
};

/// What is remembered of a launcher.
struct Standing {
    enum class State : std::uint8_t { awaited, present, lost };
    State state = State::awaited;
    std::string host;
    bool exited = false;   ///< it is lost, and known to be gone
    bool was_hub = false;  ///< it is lost, and has stopped its own ranks if it lives
    bool dropped = false;  ///< it gets no ranks
    int blamed = 0;        ///< the attempts that failed there first
    void fields(auto& io) { io(state, host, exited, was_hub, dropped, blamed); }
};

struct PastFailure {
    std::string headline;
    Duration at{0};  ///< in the job's time
    void fields(auto& io) { io(headline, at); }
};

/// The policy's memory.
struct Course {
    Duration elapsed{0};
    std::vector<PastFailure> failures;
    std::optional<int> code;  ///< once the job is ending
    std::string summary;
    void fields(auto& io) { io(elapsed, failures, code, summary); }
};

struct Legacy {
    int hub = 0, attempt = 0;
    std::string job_id;
    int voters = 0;           ///< the launchers that the job began with, which have the lowest numbers
    std::vector<Heir> heirs;  ///< ascending, and the same for the job's whole life
    std::vector<Standing> launchers;
    std::vector<Post> posts;
    int slots = 0;  ///< Layout's
    Course course;
    void fields(auto& io) { io(hub, attempt, job_id, voters, heirs, launchers, posts, slots, course); }
};

}  // namespace rankrun::launcher
