#include "inspect/proc_files.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

// These files can be longer than what os::read_text() returns.
std::vector<std::string> zero_separated(pid_t pid, const char* file) {
    std::ifstream input(fmt::format("/proc/{}/{}", pid, file));
    std::vector<std::string> words;
    for (std::string word; std::getline(input, word, '\0');) words.push_back(word);
    return words;
}

}  // namespace

os::Environment environment_of_process(pid_t pid) {
    os::Environment environment;
    for (const std::string& entry : zero_separated(pid, "environ")) {
        if (const std::size_t equals = entry.find('='); equals != std::string::npos)
            environment.set_default(entry.substr(0, equals), entry.substr(equals + 1));
    }
    return environment;
}

std::vector<std::string> arguments_of_process(pid_t pid) {
    return zero_separated(pid, "cmdline");
}

bool is_own_process(pid_t pid) {
    return ProcFields(pid, "status").text("Uid").starts_with(fmt::format("{}\t", ::getuid()));
}

pid_t inner_pid_of(pid_t pid) {
    const std::vector<std::string> ids = os::split(ProcFields(pid, "status").text("NSpid"), '\t');
    return ids.empty() ? pid : std::atoi(ids.back().c_str());
}

std::string sleeps_in(pid_t pid) {
    const std::string function = os::read_text(fmt::format("/proc/{}/wchan", pid));
    return function == "0" ? "" : function;
}

std::chrono::nanoseconds cpu_time_of(pid_t pid) {
    clockid_t clock = 0;
    timespec time{};
    if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return {};
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

ProcFields::ProcFields(pid_t pid, const char* file, pid_t thread)
    : lines_('\n' + os::read_text(thread == 0 ? fmt::format("/proc/{}/{}", pid, file)
                                              : fmt::format("/proc/{}/task/{}/{}", pid, thread, file))) {}

std::string ProcFields::text(std::string_view name) const {
    const std::size_t line = lines_.find(fmt::format("\n{}:", name));
    if (line == std::string::npos) return "";
    const std::size_t start =
        std::min(lines_.find_first_not_of(" \t", line + name.size() + 2), lines_.size());
    return lines_.substr(start, lines_.find('\n', start) - start);
}

std::int64_t sleep_count_of(pid_t thread) {
    return ProcFields(thread, "status").number("voluntary_ctxt_switches");
}

}  // namespace rankrun::launcher
