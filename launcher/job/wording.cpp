#include "job/wording.hpp"

#include <fmt/core.h>
#include <array>
#include <csignal>

namespace rankrun::launcher {
namespace {

using SignalName = std::pair<int, std::string_view>;
constexpr std::array kSignalNames = std::to_array<SignalName>(
    {{SIGHUP, "HUP"},   {SIGINT, "INT"},       {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},     {SIGTRAP, "TRAP"},
     {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},       {SIGFPE, "FPE"},   {SIGKILL, "KILL"},   {SIGUSR1, "USR1"},
     {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"},     {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"},   {SIGTERM, "TERM"},
     {SIGCHLD, "CHLD"}, {SIGCONT, "CONT"},     {SIGSTOP, "STOP"}, {SIGTSTP, "TSTP"},   {SIGTTIN, "TTIN"},
     {SIGTTOU, "TTOU"}, {SIGURG, "URG"},       {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"},   {SIGPROF, "PROF"},
     {SIGIO, "IO"},     {SIGVTALRM, "VTALRM"}, {SIGPWR, "PWR"},   {SIGWINCH, "WINCH"}, {SIGSYS, "SYS"}});

}  // namespace

std::string duration_text(Duration duration) {
    const auto count = duration.count();
    if (count < 1000) return fmt::format("{} ms", count);
    if (count % 1000 == 0) return fmt::format("{} s", count / 1000);
    return fmt::format("{:.1f} s", static_cast<double>(count) / 1000);
}

std::string signal_name(int signal) {
    for (const auto& [number, name] : kSignalNames) {
        if (number == signal) return fmt::format("SIG{}", name);
    }
    return fmt::format("signal {}", signal);
}

std::string rank_name(ProcId id) {
    return fmt::format("rank {}{}", id.rank, id.job == 0 ? "" : fmt::format(" of spawned job {}", id.job));
}

std::string counted(long long count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace rankrun::launcher
