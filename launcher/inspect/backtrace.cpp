#include "inspect/backtrace.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>

#include "inspect/folding.hpp"
#include "inspect/unwinder.hpp"
#include "io/console.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

void preload_crash_handler(os::Environment& environment) {
    const std::string handler = own_library_file("--backtrace", "crash-handler.so");
    const std::string others = environment.text("LD_PRELOAD");
    environment.set("LD_PRELOAD", others.empty() ? handler : others + ':' + handler);
    environment.set(kBacktraceVariable, own_program());
}

int print_backtrace(const std::string& thread) {
    constexpr std::size_t kMaxFrames = 64;
    constexpr const char* kRecursion = ", repeatedly";
    const std::vector<Snapshot> snapshots =
        take_snapshots({static_cast<pid_t>(os::parse_integer(thread).value_or(0))});
    Unwound unwound{.error = "ptrace: " + std::generic_category().message(snapshots[0].error)};
    if (snapshots[0].error == 0) unwound = unwind({{::getppid(), snapshots}});
    if (!unwound.error.empty()) {
        say("cannot show the stack of the crash: " + unwound.error);
        return 1;
    }
    Stack frames = std::move(unwound.stacks.at(0).at(0));
    // The frames inside the outermost one that a signal interrupted are those of the signal's handlers.
    const auto crashed =
        std::find_if(frames.rbegin(), frames.rend(), [](const Frame& frame) { return frame.is_interrupted; });
    if (crashed != frames.rend()) frames.erase(frames.begin(), crashed.base() - 1);
    drop_start_up(frames);
    std::vector<std::string> texts;
    for (std::string& text : frame_texts(frames)) {
        const bool recurs = !texts.empty() && (texts.back() == text || texts.back() == text + kRecursion);
        if (recurs) texts.back() = text + kRecursion;
        if (!recurs && texts.size() < kMaxFrames) texts.push_back(std::move(text));
    }
    say("crashed in " + os::join(texts, " <- "));
    return 0;
}

}  // namespace rankrun::launcher
