// Copies of processes' registers and stacks, each taken while its main thread stands still for a moment.
//
// No signal is sent for that: the thread is seized and interrupted with ptrace(2), so the kernel lets it go
// on if the tracer dies. The tracer is the agent, because Yama lets only an ancestor trace.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace rankrun::launcher {

// A stack, as an unwinder or py-spy gives it.

struct Frame {
    std::string function;  ///< empty if it has no name
    std::string module;    ///< the program or library, without its folder; empty for Python
    std::string file;
    int line = 0;
    std::uint64_t offset = 0;  ///< in the module
    void fields(auto& io) { io(function, module, file, line, offset); }
};

/// Innermost first.
using Stack = std::vector<Frame>;

struct Snapshot {
    std::uint64_t pc = 0, sp = 0;          ///< 0 if none could be taken
    std::vector<std::uint64_t> registers;  ///< in DWARF's order; none for a thread that cannot be interrupted
    std::string stack;                     ///< from `sp` up
    int error = 0;                         ///< errno, if tracing was refused
    void fields(auto& io) { io(pc, sp, registers, stack, error); }
};

#if defined(__x86_64__)
constexpr int kStackPointerRegister = 7;
#else
constexpr int kStackPointerRegister = 31;
#endif

/// One for each pid, within a second or two.
std::vector<Snapshot> take_snapshots(const std::vector<pid_t>& pids);

/// Fewer bytes, or none, if the memory ends or may not be read.
std::string read_memory(pid_t pid, std::uint64_t address, std::size_t size);

}  // namespace rankrun::launcher
