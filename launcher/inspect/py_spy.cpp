#include "inspect/py_spy.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <atomic>
#include <future>
#include <nlohmann/json.hpp>

#include "inspect/proc_files.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

PythonThread thread_in(const nlohmann::json& json) {
    PythonThread thread{.id = json.at("thread_id"), .holds_gil = json.at("owns_gil")};
    if (json.at("os_thread_id").is_number()) thread.tid = json["os_thread_id"];
    if (json.at("thread_name").is_string()) thread.name = json["thread_name"];
    for (const nlohmann::json& frame : json.at("frames"))
        thread.frames.push_back(
            {.function = frame.at("name"), .file = frame.at("filename"), .line = frame.at("line")});
    return thread;
}

PythonDump dump(const std::string& py_spy, pid_t pid, const os::Environment& environment) {
    const std::string output =
        run_command({py_spy, "dump", "--nonblocking", "--json", "--pid", std::to_string(pid)}, environment,
                    std::chrono::seconds(4))
            .output;
    std::vector<PythonThread> threads;
    try {
        for (const nlohmann::json& thread : nlohmann::json::parse(output))
            threads.push_back(thread_in(thread));
    } catch (const nlohmann::json::exception&) {
        const std::vector<std::string> said = last_lines(output.substr(0, output.find('\n')));
        return {.error = said.empty() ? "it gave no answer" : said[0]};
    }
    if (threads.empty()) return {};
    // Without a name to go by, the main thread is the oldest, which py-spy lists last.
    auto main = std::ranges::find(threads, "MainThread", &PythonThread::name);
    if (main == threads.end()) --main;
    std::rotate(threads.begin(), main, main + 1);
    return {std::move(threads)};
}

}  // namespace

std::string find_py_spy(pid_t pid, const os::Environment& environment) {
    // Use the process's own Python and PATH, because a wrapper script may have activated a virtual
    // environment that the launcher does not know about.
    const std::vector<std::string> words = arguments_of_process(pid);
    std::string path;
    if (const std::size_t slash = words.empty() ? std::string::npos : words[0].rfind('/');
        slash != std::string::npos)
        path = (words[0].starts_with('/') ? "" : fmt::format("/proc/{}/cwd/", pid)) +
               words[0].substr(0, slash) + ':';
    if (const auto own = environment_of_process(pid).get("PATH")) path += *own + ':';
    try {
        return Program({"py-spy"}, {{"PATH", path + environment.text("PATH")}}).path();
    } catch (const ExitError&) {
        return "";
    }
}

std::vector<PythonDump> dump_pythons(const std::string& py_spy, const std::vector<pid_t>& pids,
                                     os::Environment environment, Time deadline) {
    constexpr std::size_t kMaxAtOnce = 8;
    environment.erase_matching({"RUST_*", "LD_PRELOAD"});  // these would make it print more than the dump
    std::vector<PythonDump> stacks(pids.size());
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
