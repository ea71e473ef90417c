// The library that --backtrace preloads into the ranks; see inspect/backtrace.hpp. It needs only the C
// library. A handler that the program installs later replaces this one.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "inspect/backtrace.hpp"

namespace {

std::array<char, PATH_MAX> helper;
std::array<char, 65536> spare_stack;  // for a crash of the main thread that has used up its stack
int crashes = 0;

void run_helper() {
    std::array<char, 16> thread{};
    std::to_chars(thread.begin(), thread.end() - 1, ::syscall(SYS_gettid));
    const std::array<const char*, 4> arguments{helper.data(), rankrun::launcher::kBacktraceFlag,
                                               thread.data(), nullptr};
    ::prctl(PR_SET_PTRACER, ::getpid());  // under Yama, this lets the process's descendants trace it
    // fork() would run the program's own handlers, and copy the page tables of all its memory.
    const pid_t child = ::vfork();
    if (child == 0) {
        ::execv(helper.data(), const_cast<char* const*>(arguments.data()));
        ::_exit(1);
    }
    while (child > 0 && ::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
}

// After a call through a bad pointer there is no code to unwind from. This makes the call itself the place.
void undo_bad_call([[maybe_unused]] const void* fault, [[maybe_unused]] mcontext_t& registers) {
    const auto address = reinterpret_cast<std::uintptr_t>(fault);
#if defined(__x86_64__)
    if (static_cast<std::uintptr_t>(registers.gregs[REG_RIP]) != address) return;
    registers.gregs[REG_RIP] = *reinterpret_cast<const greg_t*>(registers.gregs[REG_RSP]) - 1;
    registers.gregs[REG_RSP] += sizeof(greg_t);
#elif defined(__aarch64__)
    if (registers.pc == address) registers.pc = registers.regs[30] - 4;
#endif
}

void on_crash(int signal, siginfo_t* cause, void* context) {
    // The first thread that crashes ends the process.
    while (__atomic_fetch_add(&crashes, 1, __ATOMIC_SEQ_CST) > 0) ::pause();
    mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
    const mcontext_t original = registers;
    if (signal == SIGSEGV && cause->si_code > 0) undo_bad_call(cause->si_addr, registers);
    run_helper();
    registers = original;
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

[[gnu::constructor]] void install(int argc, char** argv) {
    const char* const path = std::getenv(rankrun::launcher::kBacktraceVariable);
    const bool is_helper = argc > 1 && std::strcmp(argv[1], rankrun::launcher::kBacktraceFlag) == 0;
    if (path == nullptr || is_helper) return;
    std::strncpy(helper.data(), path, helper.size() - 1);
    const stack_t stack{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
    ::sigaltstack(&stack, nullptr);
    struct sigaction action {};
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_ONSTACK | SA_SIGINFO;
    for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) ::sigaction(signal, &action, nullptr);
}

}  // namespace
