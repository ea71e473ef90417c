// Real processes. Each is a shell script, and what they print is gathered.
#include "ranks/rank_set.hpp"

#include "io/limits.hpp"
#include "loop_fixture.hpp"
#include "ranks/spawn.hpp"

namespace rank_set_test {

using namespace rankrun::launcher;
using namespace std::chrono_literals;

// A child that a signal reaches between fork and exec loses it to its parent's trap, so the child says "up".
constexpr const char* kIdle = "(echo up; exec sleep 600) & wait; while :; do sleep 600 & wait; done";

struct Ranks : LoopFixture {
    void make(Duration grace) {
        set.emplace(
            loop, grace,
            RankSet::Handlers{[](RankEnded&) {}, [this](const RankEnded& end) { ended.push_back(end); },
                              [this](ProcId, RankSign sign) { stopped = sign == RankSign::stopped; }});
        on_signal = [this](const Signal& signal) { set->reap(signal.sender); };
    }
    void start(ProcId id, const std::string& script) {
        const auto environment = rankrun::os::Environment::current();
        const pid_t pid =
            Spawn({{"sh", "-c", script}, environment}, environment, {.standard = {0, pipe.second.get(), 2}})
                .finish();
        set->add(id, pid, {});
    }
    void await(const std::string& text) {
        run_until([&] { return printed().find(text) != std::string::npos; });
    }
    const std::string& printed() {
        std::string more(bytes_in_pipe(pipe.first.get()), '\0');
        REQUIRE(read(pipe.first.get(), more.data(), more.size()) == std::ssize(more));
        return output += more;
    }
    void begin_stop(const StopRanks& how) {
        set->stop(how, [this](const std::vector<Process>& stuck) { done = stuck.empty(); });
    }
    void await_stop() {
        run_until([this] { return done; });
        CHECK_FALSE(has_children());
    }

    std::pair<rankrun::os::UniqueFd, rankrun::os::UniqueFd> pipe = make_pipe();
    std::optional<RankSet> set;
    std::vector<RankEnded> ended;
    std::string output;
    bool stopped = false, done = false;
};

TEST_CASE_METHOD(Ranks, "ranks of two jobs may have one number, and each end has its reason") {
    make(1h);
    start({0, 3}, "exit 7");
    run_until([this] { return ended.size() == 1; });
    start({1, 3}, "kill -USR1 $$");
    start({2, 3}, kIdle);
    run_until([this] { return ended.size() == 2; });
    set->fail_rank({2, 3}, Reason::hang, 124, "hung");
    run_until([this] { return ended.size() == 3; });
    CHECK((ended[0].id() == ProcId{0, 3} && ended[0].reason == Reason::exit && ended[0].code == 7));
    CHECK((ended[1].id() == ProcId{1, 3} && ended[1].what == "was killed by SIGUSR1"));
    CHECK((ended[2].reason == Reason::hang && ended[2].code == 124 && ended[2].exit_code == 137));
}

TEST_CASE_METHOD(Ranks, "a rank gets the save signal, then the one to stop, then SIGKILL") {
    make(500ms);
    start({}, std::string("trap 'echo save' USR1; trap 'echo stop' TERM; ") + kIdle);
    await("up");
    begin_stop({SIGTERM, SIGUSR1});
    await_stop();
    CHECK(printed() == "up\nsave\nstop\n");
    CHECK(ended.at(0).exit_code == 137);
}

TEST_CASE_METHOD(Ranks, "a daemon that a rank left is asked to stop") {
    make(1h);
    start({}, std::string("setsid sh -c \"trap 'echo stop; exit' TERM; ") + kIdle + "\" &");
    await("up");
    run_until([this] { return !ended.empty(); });
    begin_stop({});
    await_stop();
    CHECK(printed() == "up\nstop\n");
}

TEST_CASE_METHOD(Ranks, "held ranks run again only when they are let go") {
    make(1h);
    start({}, std::string("trap 'echo stop; exit' TERM; ") + kIdle);
    await("up");
    set->hold(true);
    run_until([this] { return stopped; });
    set->forward({SIGCONT});
    begin_stop({SIGTERM});
    const bool let_go = GENERATE(false, true);
    let_go ? set->hold(false) : set->hurry();
    await_stop();
    CHECK(printed() == (let_go ? "up\nstop\n" : "up\n"));
}

}  // namespace rank_set_test
