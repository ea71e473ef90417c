// What libdw cannot do by itself when it unwinds a stack on aarch64. On other processors, these do nothing.
#pragma once

#include <optional>

#include "inspect/snapshot.hpp"

namespace rankrun::launcher::aarch64 {

/// Removes the signature that code built with -mbranch-protection puts into a saved return address.
std::uint64_t without_signature(std::uint64_t address);

/// If `pc` is where a signal handler returns to, returns the registers of the code that the signal
/// interrupted. The kernel has no unwind tables for that place. `sp` is the stack pointer there.
std::optional<Snapshot> interrupted_by_signal(pid_t pid, std::uint64_t pc, std::uint64_t sp);

/// The pair of frame pointer and return address that a function saves on the stack before it calls another.
struct FrameRecord {
    std::uint64_t address = 0;
    std::uint64_t return_address = 0;
    std::uint64_t callee =
        0;  ///< where the call before the return address went; 0 if it was through a pointer
};

/// Searches a snapshot's stack for the chain of frame records, and returns it, innermost first. This is for a
/// thread that was not paused, whose innermost return address may be in a register that the snapshot lacks.
/// If the innermost frame has uninitialised variables, the first records can be those of an earlier call.
std::vector<FrameRecord> find_frame_records(pid_t pid, const Snapshot& snapshot);

}  // namespace rankrun::launcher::aarch64
