// Real signals, which the test sends to itself.
#include "loop_fixture.hpp"

namespace signals_test {

using namespace rankrun::launcher;

struct Inbox : LoopFixture {
    Inbox() {
        on_signal = [this](const Signal& signal) { got.push_back(signal); };
    }
    // Real-time signals are read in the order in which they were sent, so nothing is left behind this one.
    std::vector<int> numbers() {
        relay_signal(getpid(), {SIGWINCH});
        run_until([this] { return !got.empty() && got.back().number == SIGWINCH; });
        got.pop_back();
        std::vector<int> found;
        for (const Signal& signal : got) found.push_back(signal.number);
        return found;
    }
    std::vector<Signal> got;
};

TEST_CASE_METHOD(Inbox, "a signal that comes both directly and through the front counts once") {
    kill(getpid(), SIGINT);
    relay_signal(getpid(), {SIGINT});
    CHECK(numbers() == std::vector{SIGINT});
}

TEST_CASE_METHOD(Inbox, "two signals through the front count twice, and keep their source") {
    for (int i = 0; i < 2; ++i) relay_signal(getpid(), {SIGINT, Signal::Source::terminal});
    CHECK(numbers() == std::vector{SIGINT, SIGINT});
    CHECK((got[0].relayed && got[0].source == Signal::Source::terminal));
}

TEST_CASE_METHOD(Inbox, "a child's end comes after a signal that arrived with it") {
    kill(getpid(), SIGCHLD);
    relay_signal(getpid(), {SIGTERM});
    run_until([this] { return got.size() == 2; });
    CHECK((got[0].number == SIGTERM && got[1].number == SIGCHLD));
}

TEST_CASE_METHOD(Inbox, "Slurm's signal has reached the ranks only if it reached the agent directly") {
    relay_signal(getpid(), {SIGUSR1, Signal::Source::slurm});
    const bool directly = GENERATE(false, true);
    prctl(PR_SET_NAME, "slurmstepd");  // Slurm is known by its name
    if (directly) kill(getpid(), SIGUSR1);
    run_until([this] { return !got.empty(); });
    prctl(PR_SET_NAME, "launcher-unit");
    CHECK(numbers() == std::vector{SIGUSR1});
    CHECK(got[0].delivered == directly);
}

}  // namespace signals_test
