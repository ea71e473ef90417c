#include "hub/hub.hpp"

#include "catch.hpp"

namespace hub_test {

using namespace rankrun::launcher;
using namespace std::chrono_literals;
using Launchers = std::vector<int>;

// Three launchers of one rank each. What the hub has put out is kept until a test takes it.
struct Fixture {
    void make(bool under_slurm = false) {
        hub.emplace(spec, Hub::Settings{"job", "a", 3, 1min, under_slurm}, now);
    }
    void feed(Hub::Input input) {
        for (Hub::Output& output : hub->handle(std::move(input), now)) {
            if (auto* const send = std::get_if<Hub::Send>(&output)) {
                generation = send->order.generation;
                sent.push_back(std::move(*send));
            }
            if (const auto* const say = std::get_if<Say>(&output)) said += say->text;
        }
    }
    void from(int launcher, Event event) { feed(Hub::Received{launcher, {generation, std::move(event)}}); }
    void arrive(int launcher) {
        const std::string host(1, static_cast<char>('a' + launcher));
        feed(Hub::Arrived{launcher, host});
        from(launcher, Offer{launcher, host, host, 1});
    }
    void launch(bool under_slurm = false) {
        make(under_slurm);
        for (const int launcher : {0, 1, 2}) arrive(launcher);
        feed(Hub::Prepared{0});
        sent.clear();
    }
    void wait() {
        now = hub->deadline().value();
        feed(Tick{});
    }
    void idle(const Launchers& launchers) {
        for (const int launcher : launchers) from(launcher, Idle{});
    }
    /// The one order that has been sent.
    template <class Kind>
    Kind take(const Launchers& to) {
        REQUIRE(sent.size() == 1);
        CHECK(sent[0].launchers == to);
        return std::get<Kind>(std::exchange(sent, {})[0].order.message);
    }

    HubOptions spec;
    Time now;
    std::optional<Hub> hub;
    int generation = 0;
    std::vector<Hub::Send> sent;
    std::string said;
};

RankEnded killed(int rank, int signal = SIGKILL) {
    return {.rank = rank, .exit_code = 128 + signal, .reason = Reason::signal, .code = 128 + signal};
}

TEST_CASE_METHOD(Fixture, "the launch waits for every offer, and for the rendezvous") {
    make();
    for (const int launcher : {2, 0, 1}) arrive(launcher);
    CHECK(sent.empty());
    feed(Hub::Prepared{0, {.pmix_namespace = "secret"}});
    const auto order = take<Launch>({0, 1, 2});
    CHECK((order.layout.ranks == 3 && order.endpoints.pmix_namespace == "secret"));
}

TEST_CASE_METHOD(Fixture, "a rendezvous that is never ready ends the job") {
    make();
    for (const int launcher : {0, 1, 2}) arrive(launcher);
    wait();
    take<StopRanks>({0, 1, 2});
    feed(Hub::Prepared{0});
    idle({0, 1, 2});
    CHECK(take<Finish>({0, 1, 2}).code == 125);
    CHECK_THAT(said, ContainsSubstring("stalled file system"));
}

TEST_CASE_METHOD(Fixture,
                 "a launcher that comes after the hub gave up starts nothing, and gets the verdict") {
    make();
    for (const int launcher : {0, 1}) arrive(launcher);
    wait();
    take<StopRanks>({0, 1});
    arrive(2);
    take<StopRanks>({2});
    idle({0, 1, 2});
    CHECK_THAT(take<Finish>({0, 1, 2}).summary, ContainsSubstring("launcher 2 met the others"));
}

TEST_CASE_METHOD(Fixture, "a restart waits until each launcher is idle or lost, and drops what is stale") {
    spec.failure.action = OnFailure::restart;
    spec.failure.min_ranks = 2;
    launch();
    const int old = generation;
    from(1, killed(1));
    take<StopRanks>({0, 1, 2});
    idle({0, 2});
    feed(Hub::Prepared{1});
    CHECK(sent.empty());
    feed(Hub::Lost{{1}, "silent"});
    feed(Hub::Prepared{1});
    const auto order = take<Launch>({0, 2});
    CHECK((order.attempt == 1 && order.layout.ranks == 2 && generation == old + 1));

    feed(Hub::Received{2, {old, killed(1)}});
    from(1, killed(1));
    CHECK(sent.empty());
    CHECK(hub->status(0).lost_a_launcher);
}

TEST_CASE_METHOD(Fixture, "a fence goes to its members, once all have given their share") {
    launch();
    from(2, Fence{Protocol::pmix, {{0, 0}, {0, 2}}, {"c"}});
    CHECK(sent.empty());
    from(0, Fence{Protocol::pmix, {{0, 0}, {0, 2}}, {"a"}});
    CHECK(take<Fence>({0, 2}).data == std::vector<std::string>{"a", "c"});
}

TEST_CASE_METHOD(Fixture, "under Slurm, a rank that the job's own signal ended is not blamed") {
    launch(true);
    from(2, killed(2, SIGTERM));
    CHECK(sent.empty());
    SECTION("if a launcher gets the signal too") {
        from(1, StopRequest{143, "got SIGTERM"});
        idle({0, 1, 2});
        CHECK(said.starts_with("got SIGTERM"));
    }
    SECTION("but it is if none does") {
        wait();
        idle({0, 1, 2});
        CHECK(said.starts_with("rank 2"));
    }
}

TEST_CASE_METHOD(Fixture, "the time-out stands still while the job is suspended") {
    spec.timeouts.job = 10s;
    launch();
    now += 4s;
    feed(Hub::Suspended{true});
    CHECK_FALSE(hub->deadline());
    now += 1h;
    feed(Hub::Suspended{false});
    CHECK(hub->deadline() == now + 6s);
}

TEST_CASE_METHOD(Fixture, "the restart delay stands still while the job is suspended") {
    spec.failure = {.action = OnFailure::restart, .restart_delay = 10s};
    launch();
    from(1, killed(1));
    idle({0, 1, 2});
    sent.clear();
    now += 4s;
    feed(Hub::Suspended{true});
    CHECK_FALSE(hub->deadline());
    now += 1h;
    feed(Tick{});
    feed(Hub::Prepared{1});
    feed(Hub::Suspended{false});
    CHECK((sent.empty() && hub->deadline() == now + 6s));
    wait();
    feed(Hub::Prepared{1});
    CHECK(take<Launch>({0, 1, 2}).attempt == 1);
}

TEST_CASE_METHOD(Fixture, "so does the wait for launchers to join") {
    spec.failure.action = OnFailure::restart;
    spec.node_rules.most = 4;
    spec.node_rules.least = 3;
    launch();
    feed(Hub::Lost{{1}, "silent"});
    idle({0, 2});
    feed(Hub::Suspended{true});
    now += 1h;
    feed(Hub::Suspended{false});
    CHECK(hub->deadline() == now + spec.timeouts.startup);
}

TEST_CASE_METHOD(Fixture, "a notice from several launchers is said once") {
    launch();
    for (const int launcher : {0, 1, 2}) from(launcher, Notice{"mind this"});
    CHECK(said == "mind this");
}

}  // namespace hub_test
