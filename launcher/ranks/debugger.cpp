#include "ranks/debugger.hpp"

#include <array>
#include <thread>
#include <utility>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "io/terminal.hpp"

namespace rankrun::launcher {
namespace {

std::vector<std::string> under_gdb(const Program& debugged) {
    std::vector<std::string> argv{
        "gdb", "-q", "-return-child-result", "-ex", "set pagination off", "--args", debugged.path()};
    argv.insert(argv.end(), debugged.command().begin() + 1, debugged.command().end());
    return argv;
}

void type_keys(int input, int terminal) {
    std::array<char, 4096> keys{};
    for (ssize_t count = 0; (count = ::read(input, keys.data(), keys.size())) > 0;)
        write_fully(terminal, {keys.data(), static_cast<std::size_t>(count)});
    // The input has ended. Keep sending Ctrl-D, because a terminal has no lasting end-of-file state, and
    // loses a pending Ctrl-D when gdb changes its modes.
    for (;;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
        write_fully(terminal, "\x04");
    }
}

}  // namespace

Debugger::Debugger(const Program& debugged, const os::Environment& environment)
    : gdb_(Program::of_app({.command = under_gdb(debugged), .folder = debugged.folder()}, environment)),
      terminal_(open_pseudo_terminal()) {
    if (!terminal_) throw resource_error("--debug needs a pseudo-terminal, and cannot get one");
}

void Debugger::type_from(int input) {
    if (!std::exchange(typing_, true)) std::thread(type_keys, input, terminal()).detach();
}

}  // namespace rankrun::launcher
