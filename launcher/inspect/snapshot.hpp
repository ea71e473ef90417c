// Copies the registers and stacks of processes. Each process's main thread is paused briefly for that.
//
// No signal is sent. The thread is seized and interrupted with ptrace(2), so the kernel resumes it if the
// tracer dies. The agent must be the tracer, because Yama lets only an ancestor trace a process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// One frame of a stack, as the unwinder or py-spy reports it.
struct Frame {
    std::string function;  ///< empty if the function has no name
    std::string module;    ///< the program or library, without its folder; empty for Python
    std::string file;
    int line = 0;
    std::uint64_t offset = 0;  ///< the address, relative to the module's start
    void fields(auto& io) { io(function, module, file, line, offset); }
};

/// The innermost frame comes first.
using Stack = std::vector<Frame>;

struct Snapshot {
    std::uint64_t pc = 0, sp = 0;          ///< 0 if no snapshot could be taken
    std::vector<std::uint64_t> registers;  ///< in DWARF's order; empty if the thread could not be interrupted
    std::string stack;                     ///< the stack's bytes, from `sp` upwards
    int error = 0;                         ///< errno, if tracing was refused
    void fields(auto& io) { io(pc, sp, registers, stack, error); }
};

#if defined(__x86_64__)
constexpr int kStackPointerRegister = 7;
#else
constexpr int kStackPointerRegister = 31;
#endif

/// Returns one snapshot for each pid, within a second or two.
std::vector<Snapshot> take_snapshots(const std::vector<pid_t>& pids);

/// Reads another process's memory. Returns fewer bytes, or none, if the memory ends or may not be read.
std::string read_memory(pid_t pid, std::uint64_t address, std::size_t size);

}  // namespace rankrun::launcher
