#include "inspect/py_spy.hpp"

#include <fmt/core.h>
#include <atomic>
#include <future>
#include <nlohmann/json.hpp>

#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

PythonStack dump(const std::string& py_spy, pid_t pid, const os::Environment& environment) {
    const std::string output =
        run_command({py_spy, "dump", "--nonblocking", "--json", "--pid", std::to_string(pid)}, environment,
                    std::chrono::seconds(4))
            .output;
    PythonStack stack;
    try {
        for (const nlohmann::json& thread : nlohmann::json::parse(output)) {
            const bool main = thread.at("os_thread_id") == pid || thread.at("thread_name") == "MainThread";
            stack.frames.clear();  // without a main thread, the last one is kept, which is the oldest
            for (const nlohmann::json& frame : thread.at("frames"))
                stack.frames.push_back(
                    {.function = frame.at("name"), .file = frame.at("filename"), .line = frame.at("line")});
            if (main) break;
        }
    } catch (const nlohmann::json::exception&) {
        const std::vector<std::string> said = last_lines(output.substr(0, output.find('\n')));
        return {.error = said.empty() ? "it gave no answer" : said[0]};
    }
    return stack;
}

}  // namespace

std::string find_py_spy(pid_t pid, const os::Environment& environment) {
    // Use the process's own Python and PATH, because a wrapper script may have activated a virtual
    // environment that the launcher does not know about.
    const std::string process = fmt::format("/proc/{}/", pid), words = os::read_text(process + "cmdline");
    const std::string python = words.substr(0, words.find('\0'));
    std::string path = python.starts_with('/') ? "" : process + "cwd/";
    path = python.find('/') == std::string::npos ? "" : path + python.substr(0, python.rfind('/')) + ':';
    for (const std::string& variable : os::split(os::read_text(process + "environ"), '\0')) {
        if (variable.starts_with("PATH=")) path += variable.substr(5) + ':';
    }
    try {
        return Program({"py-spy"}, {{"PATH", path + environment.text("PATH")}}).path();
    } catch (const ExitError&) {
        return "";
    }
}

std::vector<PythonStack> python_stacks(const std::string& py_spy, const std::vector<pid_t>& pids,
                                       const os::Environment& environment, Time deadline) {
    constexpr std::size_t kMaxAtOnce = 8;
    std::vector<PythonStack> stacks(pids.size());
    std::atomic<std::size_t> next = 0;
    std::vector<std::future<void>> workers;
    while (workers.size() < std::min(pids.size(), kMaxAtOnce)) {
        workers.push_back(std::async(std::launch::async, [&] {
            for (std::size_t i = 0; (i = next++) < pids.size() && Clock::now() < deadline;)
                stacks[i] = dump(py_spy, pids[i], environment);
        }));
    }
    for (std::future<void>& worker : workers) worker.get();
    return stacks;
}

}  // namespace rankrun::launcher
