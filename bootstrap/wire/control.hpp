// The control protocol between a rank that uses the communicator library and its launcher. It runs on the
// Unix socket that RANKRUN_CONTROL names, with one message per frame. Ranks are always identified by launch
// rank, the rank that they were started with.
//
// Only the launcher decides who is a member. Membership changes in numbered epochs:
//
//   - Epoch 0 contains every rank. Its members exchange addresses through the bootstrap backend.
//   - When a member fails, the launcher revokes the current epoch, and each live member sends Join.
//   - Once all live members have sent Join, the launcher sends all of them the same Epoch.
//   - A failure before that Epoch only changes whose Join is awaited. A later one revokes the new epoch.
//
// All members see Revoke, Epoch and Verdict messages in the same order.
//
// A program may run under another version of the launcher than it was built with. So add messages only at the
// end of a variant, never change an existing message, and send a new one only to a peer whose version has it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace rankrun::control {

constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kToLauncherLimit = std::size_t{1} << 20;
constexpr std::size_t kToRankLimit = std::size_t{1} << 30;

// Messages from a rank to the launcher.

/// The first message on a connection, answered by Welcome. A rank may have several connections, at the same
/// time or one after another.
struct Hello {
    std::uint32_t version = kVersion;
    int rank = 0;  ///< RANKRUN_RANK
    void fields(auto& io) { io(version, rank); }
};

struct Heartbeat {};

/// Asks to be a member of the epoch after `epoch`. `address` is the rank's encoded address. If `epoch` has
/// not been revoked yet, this message revokes it.
struct Join {
    std::uint32_t epoch = 0;
    std::string address;
    void fields(auto& io) { io(epoch, address); }
};

/// The rank's vote in agree(). The launcher answers with a Verdict once every member has voted, unless it
/// sends Revoke first.
struct Vote {
    std::uint32_t epoch = 0;
    bool yes = false;
    void fields(auto& io) { io(epoch, yes); }
};

/// The program missed the deadline that it set with expect_progress(). The launcher kills the rank and counts
/// it as hung.
struct Stalled {
    std::uint64_t milliseconds = 0;
    void fields(auto& io) { io(milliseconds); }
};

/// The rank has closed its communicator. The launcher expects no more heartbeats, votes or joins from it.
struct Leave {};

using ToLauncher = std::variant<Hello, Heartbeat, Join, Vote, Stalled, Leave>;

// Messages from the launcher to a rank.

/// The answer to Hello. If the current epoch is already revoked, a Revoke follows immediately. That is always
/// the case for a replacement rank.
struct Welcome {
    std::uint32_t version = kVersion;
    bool recovers = false;     ///< the --on-failure policy is shrink or respawn
    bool replacement = false;  ///< this process replaces a failed rank, and must skip the bootstrap
    std::uint32_t epoch = 0;
    std::uint64_t heartbeat_ms = 0;  ///< the interval between heartbeats; 0 means send none
    std::uint64_t recovery_ms = 0;   ///< how long the launcher waits for the members' Joins
    void fields(auto& io) { io(version, recovers, replacement, epoch, heartbeat_ms, recovery_ms); }
};

/// Ends an epoch. The launcher sends it only under shrink or respawn, and repeats it for each further failure
/// before the next Epoch.
struct Revoke {
    std::uint32_t epoch = 0;
    std::vector<int> failed;  ///< all ranks that failed in this epoch; they are already dead
    void fields(auto& io) { io(epoch, failed); }
};

struct Member {
    int rank = 0;
    std::uint32_t incarnation = 0;  ///< how many times this launch rank has been replaced
    std::string address;
    void fields(auto& io) { io(rank, incarnation, address); }
};

struct Epoch {
    std::uint32_t epoch = 0;
    std::vector<Member> members;  ///< in ascending order of launch rank
    void fields(auto& io) { io(epoch, members); }
};

struct Verdict {
    std::uint32_t epoch = 0;
    bool yes = false;  ///< true if every member voted yes; a member that has left counts as no
    void fields(auto& io) { io(epoch, yes); }
};

/// These ranks exited with code 0. That is not a failure, but they will send nothing more.
struct Finished {
    std::vector<int> ranks;
    void fields(auto& io) { io(ranks); }
};

using ToRank = std::variant<Welcome, Revoke, Epoch, Verdict, Finished>;

}  // namespace rankrun::control
