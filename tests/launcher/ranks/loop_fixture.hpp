// An event loop that gets this process's signals, as an agent's does.
#pragma once

#include <sys/prctl.h>

#include "catch.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"

struct LoopFixture {
    using Signal = rankrun::launcher::Signal;

    LoopFixture() {
        sigprocmask(SIG_SETMASK, nullptr, &mask);
        rankrun::launcher::take_over_signals();
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        inbox.emplace(loop, [this](const Signal& signal) { on_signal(signal); });
    }
    ~LoopFixture() {
        rankrun::launcher::kill_descendants(std::chrono::seconds(30));
        sigprocmask(SIG_SETMASK, &mask, nullptr);
    }

    void run_until(const std::function<bool()>& condition) {
        using rankrun::launcher::Clock;
        const auto deadline = Clock::now() + std::chrono::seconds(30);
        rankrun::launcher::Timer look(loop, [this] { loop.stop(); });
        while (!condition()) {
            REQUIRE(Clock::now() < deadline);
            look.start(std::chrono::milliseconds(2));
            loop.run([](const std::exception& error) { FAIL_CHECK(error.what()); });
        }
    }

    sigset_t mask{};
    rankrun::launcher::EventLoop loop;
    std::function<void(const Signal&)> on_signal;
    std::optional<rankrun::launcher::SignalInbox> inbox;
};
