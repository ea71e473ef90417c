// What a look at a running job finds out about each rank. A look samples the rank's main thread for a few
// seconds. inspect/ makes these values, and diagnosis/ judges them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/proc_id.hpp"

namespace rankrun::launcher {

/// What a thread waits for. `fence` is known only to a launcher, and used where it may not trace the rank.
enum class Wait : std::uint8_t { nothing, ranks, gpu, fence };

/// A circumstance that may slow a rank down.
struct Handicap {
    enum class Kind : std::uint8_t { throttled_gpu, shared_gpu, shared_cores, far_cores, swapping, io };
    Kind kind = Kind::io;
    std::string text;  ///< a clause such as "its GPU is throttled by heat"
    void fields(auto& io) { io(kind, text); }
};

struct RankLook {
    enum class State : std::uint8_t { alive, stopped, ended };

    ProcId id;
    ProcId owner;  ///< the rank that rankrun started; it differs from `id` if that runs a launcher of its own
    std::string host;
    int pid = 0;  ///< as the process itself knows it, which differs inside a container
    /// How many ranks the job has, and how many of them on this host; 0 if unknown.
    int size = 0, local_size = 0;
    State state = State::alive;

    /// How many samples have a stack, and in how many of those the rank waited.
    int samples = 0, waiting = 0;
    Wait wait = Wait::nothing;
    /// If it waits: a hash of the program's own stack frames, which stays the same during one call.
    std::uint64_t fingerprint = 0;
    bool moved = false;     ///< the main thread has left the call that it was in
    bool works = false;     ///< it reads, writes, allocates or computes, as opposed to blocking or spinning
    bool uses_cpu = false;  ///< in any of its threads or child processes
    bool rests = false;     ///< it is in a call, such as sleep or accept, in which an idle program waits too

    std::optional<int> gpu_percent;
    std::string gpu_fault;  ///< a clause such as "it reported Xid 79"
    std::vector<Handicap> handicaps;

    // Only a query for stacks fills these in.
    std::string call;    ///< the library call in which it waits, such as "all_reduce"
    std::string place;   ///< the innermost frame of the program's own code
    std::string helper;  ///< if `place` is not in the main thread: where, such as "a DataLoader worker"

    bool always_waits() const { return samples > 0 && waiting == samples; }
    void fields(auto& io) {
        io(id, owner, host, pid, size, local_size, state, samples, waiting, wait, fingerprint, moved, works,
           uses_cpu, rests, gpu_percent, gpu_fault, handicaps, call, place, helper);
    }
};

/// A rank that stands out in a report of NCCL's RAS, the service that knows the state of all communicators.
struct NcclFinding {
    enum class Kind : std::uint8_t {
        silent,   ///< it does not answer RAS
        behind,   ///< it has launched fewer collectives than most ranks
        differs,  ///< it has launched other collectives than most ranks
    };
    Kind kind = Kind::silent;
    int pid = 0;
    int rank = -1;     ///< in the communicator, whose numbers need not be the job's; -1 if unknown
    std::string text;  ///< a clause such as "has launched 41 AllReduce, and most ranks 42"
    bool operator==(const NcclFinding&) const = default;
    void fields(auto& io) { io(kind, pid, rank, text); }
};

struct NcclStatus {
    std::string host, address;  ///< where RAS answered
    bool moves = false;         ///< collectives were launched during the look
    std::vector<NcclFinding> findings;
    void fields(auto& io) { io(host, address, moves, findings); }
};

}  // namespace rankrun::launcher
