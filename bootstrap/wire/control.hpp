// What a rank that uses the library and its launcher say to each other, one message a frame, on the Unix
// socket named by RANKRUN_CONTROL. Ranks are always named by launch rank here.
//
// The launcher alone decides membership. Epoch 0 holds every rank and is wired up through the bootstrap
// backend. A failure revokes the current epoch; each live member then sends Join, and once all have, they
// all get the same Epoch. A failure in between only changes who is waited for, and one after it revokes the
// new epoch. All members see Revoke, Epoch and Verdict in the same order.
//
// Programs outlive the launcher that they were built with: add messages at the end of a variant, never
// change one, and send a new one only to a peer whose version has it.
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

// From a rank.

/// The first message; answered by Welcome. A rank may hold several connections, or one after another.
struct Hello {
    std::uint32_t version = kVersion;
    int rank = 0;  ///< RANKRUN_RANK
    void fields(auto& io) { io(version, rank); }
};

struct Heartbeat {};

/// "Count me into the epoch after this one; reach me with this." If `epoch` is not yet revoked, this revokes
/// it.
struct Join {
    std::uint32_t epoch = 0;
    std::string card;
    void fields(auto& io) { io(epoch, card); }
};

/// Answered by a Verdict once every member has voted, unless Revoke comes first.
struct Vote {
    std::uint32_t epoch = 0;
    bool yes = false;
    void fields(auto& io) { io(epoch, yes); }
};

/// The program's own progress deadline passed. The launcher kills the rank, which then counts as hung.
struct Stalled {
    std::uint64_t milliseconds = 0;
    void fields(auto& io) { io(milliseconds); }
};

/// The rank has closed its communicator: no more heartbeats, votes or joins are expected of it.
struct Leave {};

using ToLauncher = std::variant<Hello, Heartbeat, Join, Vote, Stalled, Leave>;

// To a rank.

/// If the epoch is revoked already, a Revoke follows at once; a replacement always finds it so.
struct Welcome {
    std::uint32_t version = kVersion;
    bool recovers = false;     ///< the policy is shrink or respawn
    bool replacement = false;  ///< this process replaces one that failed; it must not use the bootstrap
    std::uint32_t epoch = 0;
    std::uint64_t heartbeat_ms = 0;  ///< 0: send none
    std::uint64_t recovery_ms = 0;   ///< how long the launcher waits for the members' Joins
    void fields(auto& io) { io(version, recovers, replacement, epoch, heartbeat_ms, recovery_ms); }
};

/// Sent only if the policy recovers, and again for each further failure before the next Epoch.
struct Revoke {
    std::uint32_t epoch = 0;
    std::vector<int> failed;  ///< all who failed in this epoch; they are dead by now
    void fields(auto& io) { io(epoch, failed); }
};

struct Member {
    int rank = 0;
    std::uint32_t incarnation = 0;  ///< how often this launch rank has been replaced
    std::string card;
    void fields(auto& io) { io(rank, incarnation, card); }
};

struct Epoch {
    std::uint32_t epoch = 0;
    std::vector<Member> members;  ///< by ascending launch rank
    void fields(auto& io) { io(epoch, members); }
};

struct Verdict {
    std::uint32_t epoch = 0;
    bool yes = false;  ///< every member voted yes; one that has left counts as no
    void fields(auto& io) { io(epoch, yes); }
};

/// These ranks exited with code 0. That is no failure, but nothing more will come from them.
struct Finished {
    std::vector<int> ranks;
    void fields(auto& io) { io(ranks); }
};

using ToRank = std::variant<Welcome, Revoke, Epoch, Verdict, Finished>;

}  // namespace rankrun::control
