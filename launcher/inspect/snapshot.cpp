#include "inspect/snapshot.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <algorithm>
#include <csignal>
#include <future>
#include <list>
#include <thread>

#include "job/time.hpp"
#include "os/environment.hpp"
#include "os/text.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kStackCopy = std::size_t{64} * 1024;

long trace(__ptrace_request request, pid_t pid, long address = 0, const void* data = nullptr) {
    return ::ptrace(request, pid, address, data);
}

#if defined(__x86_64__)
void read_registers(pid_t pid, bool interrupted, Snapshot& snapshot) {
    user_regs_struct r{};
    if (trace(PTRACE_GETREGS, pid, 0, &r) != 0) return;
    snapshot = {r.rip,
                r.rsp,
                {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
                 r.r13, r.r14, r.r15, r.rip}};
    // The thread may have just entered a call, such as epoll_wait, that fails with EINTR after any stop, even
    // in programs that do not expect it. Make the kernel restart the call instead.
    constexpr long long kRestartUnlessHandled = -514;  // the kernel's ERESTARTNOHAND
    const auto call = static_cast<long long>(r.orig_rax);
    if (interrupted && call >= 0 && call != SYS_close && call != SYS_connect &&
        static_cast<long long>(r.rax) == -EINTR) {
        r.rax = static_cast<unsigned long long>(kRestartUnlessHandled);
        trace(PTRACE_SETREGS, pid, 0, &r);
    }
}
#elif defined(__aarch64__)
void read_registers(pid_t pid, bool /*interrupted*/, Snapshot& snapshot) {
    user_regs_struct r{};
    const iovec into{&r, sizeof r};
    if (trace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &into) != 0) return;
    snapshot = {r.pc, r.sp, {std::begin(r.regs), std::end(r.regs)}};
    snapshot.registers.push_back(r.sp);
}
#else
void read_registers(pid_t /*pid*/, bool /*interrupted*/, Snapshot& /*snapshot*/) {}
#endif

// For a thread that sleeps in the kernel, this starts with the number of the system call, and ends with the
// stack pointer and the program counter.
std::vector<std::string> system_call_of(pid_t pid) {
    return os::split(os::read_text(fmt::format("/proc/{}/syscall", pid)), ' ');
}

// Whether a sleeping thread can be stopped without its noticing. Other calls would return after a part of
// their data, like write(), or start their time limit afresh, like epoll_wait() and read() on a socket.
bool resumes_exactly(pid_t pid) {
    const std::vector<std::string> words = system_call_of(pid);
    if (words.size() < 2) return true;  // it runs, or may not be traced
    const long long call = os::parse_integer(words[0]).value_or(-1);
    if (call == SYS_read) {
        struct stat file {};
        const std::string path =
            fmt::format("/proc/{}/fd/{}", pid, std::strtol(words[1].c_str(), nullptr, 16));
        return ::stat(path.c_str(), &file) == 0 && S_ISFIFO(file.st_mode);
    }
#if defined(__x86_64__)
    if (call == SYS_poll || call == SYS_select || call == SYS_pause) return true;
#endif
    constexpr std::array<long long, 11> kCalls{
        SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_ppoll, SYS_pselect6,
        SYS_wait4, SYS_waitid,    SYS_rt_sigsuspend,   SYS_openat,          SYS_flock};
    return std::ranges::count(kCalls, call) > 0;
}

void copy_without_stopping(pid_t pid, Snapshot& snapshot) {
    const std::vector<std::string> words = system_call_of(pid);
    if (words.size() < 3) return;
    snapshot.sp = std::strtoull(words[words.size() - 2].c_str(), nullptr, 16);
    snapshot.pc = std::strtoull(words.back().c_str(), nullptr, 16);
    snapshot.stack = read_memory(pid, snapshot.sp, kStackCopy);
}

// Copies a stopped thread and detaches from it. Returns false if the thread has not stopped yet. This does
// not call wait(), because the agent's loop collects all wait statuses.
bool copy_and_release(pid_t pid, Snapshot& snapshot) {
    siginfo_t cause{};
    if (trace(PTRACE_GETSIGINFO, pid, 0, &cause) != 0) return ::getpgid(pid) < 0;
    const bool by_signal = cause.si_code >> 8 != PTRACE_EVENT_STOP;
    read_registers(pid, !by_signal && cause.si_signo == SIGTRAP, snapshot);
    snapshot.stack = read_memory(pid, snapshot.sp, kStackCopy);
    ::ptrace(PTRACE_DETACH, pid, 0L, by_signal ? long{cause.si_signo} : 0L);
    return true;
}

std::vector<Snapshot> trace_all(const std::vector<pid_t>& pids) {
    std::vector<Snapshot> snapshots(pids.size());
    std::list<std::size_t> awaited;
    const auto collect = [&] {
        awaited.remove_if([&](std::size_t i) { return copy_and_release(pids[i], snapshots[i]); });
    };
    for (std::size_t i = 0; i < pids.size(); ++i) {
        const char state = describe_process(pids[i]).state;
        if (state == 'D' || (state == 'S' && !resumes_exactly(pids[i])))
            copy_without_stopping(pids[i], snapshots[i]);
        if (snapshots[i].pc != 0) continue;
        if (trace(PTRACE_SEIZE, pids[i]) == 0 && trace(PTRACE_INTERRUPT, pids[i]) == 0) {
            awaited.push_back(i);
        } else {
            snapshots[i].error = errno;
        }
        collect();
    }
    for (const Time deadline = Clock::now() + std::chrono::seconds(1);
         !awaited.empty() && Clock::now() < deadline;) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
        collect();
    }
    for (const std::size_t i : awaited) copy_without_stopping(pids[i], snapshots[i]);
    collect();
    return snapshots;
}

}  // namespace

// A seized thread that never stops is released only when its tracer exits, so the tracing runs in a
// short-lived thread.
std::vector<Snapshot> take_snapshots(const std::vector<pid_t>& pids) {
    return std::async(std::launch::async, trace_all, pids).get();
}

std::string read_memory(pid_t pid, std::uint64_t address, std::size_t size) {
    std::string bytes(size, '\0');
    const iovec here{bytes.data(), size},
        there{reinterpret_cast<void*>(address), size};  // NOLINT(*-int-to-ptr)
    bytes.resize(
        static_cast<std::size_t>(std::max<ssize_t>(::process_vm_readv(pid, &here, 1, &there, 1, 0), 0)));
    bytes.shrink_to_fit();
    return bytes;
}

}  // namespace rankrun::launcher
