// Copies the registers and stacks of threads. Each thread is paused briefly for that.
//
// No signal is sent. The thread is seized and interrupted with ptrace(2), so the kernel resumes it if the
// tracer dies. For its own ranks the agent is the tracer, because Yama lets only an ancestor trace a process.
#pragma once

#include <sys/types.h>

#include <array>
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
    std::uint64_t offset = 0;     ///< the address, relative to the module's start
    std::uint64_t content = 0;    ///< a hash of the frame's local variables and registers; 0 if unknown
    bool is_interrupted = false;  ///< by a signal or a tracer, rather than being in a call
    void fields(auto& io) { io(function, module, file, line, offset, content, is_interrupted); }
};

constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t more) {
    return (hash ^ more ^ (hash >> 29)) * 0x9e3779b97f4a7c15;
}

/// The innermost frame comes first.
using Stack = std::vector<Frame>;

struct Snapshot {
    std::uint64_t pc = 0, sp = 0;          ///< 0 if no snapshot could be taken
    std::vector<std::uint64_t> registers;  ///< in DWARF's order; empty if the thread could not be interrupted
    std::string stack;                     ///< the stack's bytes, from `sp` upwards
    int error = 0;                         ///< errno, if tracing was refused
    bool wants_lines = true;               ///< finding source lines can take much longer than unwinding
    void fields(auto& io) { io(pc, sp, registers, stack, error, wants_lines); }
};

#if defined(__x86_64__)
constexpr int kStackPointerRegister = 7;
inline constexpr std::array kCalleeSavedRegisters{3U, 6U, 12U, 13U, 14U, 15U};
#else
constexpr int kStackPointerRegister = 31;
inline constexpr std::array kCalleeSavedRegisters{19U, 20U, 21U, 22U, 23U, 24U, 25U, 26U, 27U, 28U};
#endif

/// Returns one snapshot for each id of a process or thread, within a second or two.
std::vector<Snapshot> take_snapshots(const std::vector<pid_t>& pids);

/// Reads another process's memory. Returns fewer bytes, or none, if the memory ends or may not be read.
std::string read_memory(pid_t pid, std::uint64_t address, std::size_t size);

}  // namespace rankrun::launcher
