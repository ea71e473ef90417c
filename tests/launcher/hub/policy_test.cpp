#include "hub/policy.hpp"

#include <algorithm>
#include <csignal>
#include <deque>
#include <random>

#include "catch.hpp"

using namespace rankrun::launcher;
using namespace std::chrono_literals;
namespace control = rankrun::control;

namespace {

RankEnded death(int rank, Reason reason = Reason::signal, int code = 137) {
    return {.rank = rank, .reason = reason, .code = code};
}

template <class Wanted>
std::vector<Wanted> only(const std::vector<Policy::Action>& actions) {
    std::vector<Wanted> found;
    for (const auto& action : actions) {
        if (const auto* const wanted = std::get_if<Wanted>(&action)) found.push_back(*wanted);
    }
    return found;
}

// A policy with a clock of its own.
struct Job {
    Job(FailureRules options, int ranks, bool library = true) : policy(options, 1h, 1min) {
        (*this)(Launched{ranks});
        for (int rank = 0; library && rank < ranks; ++rank) (*this)(FromRank{rank, control::Hello{}});
    }
    std::vector<Policy::Action> operator()(const Policy::Input& input) { return policy.handle(input, now); }
    std::vector<Policy::Action> wait() {
        now = policy.deadline().value();
        return (*this)(Tick{});
    }
    int code() { return only<Finish>((*this)(AllIdle{})).at(0).code; }

    Policy policy;
    Time now;
};

// Ranks that follow the control protocol, with every message delayed at random, and deaths at any moment.
class Simulation {
public:
    Simulation(unsigned seed, OnFailure action)
        : random_(seed), job_({action, 1000}, kRanks), ranks_(kRanks) {}

    void run() {
        for (int step = 0; step < 300 && job_.policy.running(); ++step) advance(random_() % 25 == 0);
        for (int step = 0; step < 3000; ++step) advance(false);
        if (!job_.policy.running()) return;  // no rank was left

        std::vector<int> alive;
        for (int rank = 0; rank < kRanks; ++rank) {
            if (!ranks_[rank].dead) alive.push_back(rank);
        }
        const std::uint32_t last = epochs_.empty() ? 0 : epochs_.rbegin()->first;
        for (const int rank : alive) {
            CHECK(ranks_[rank].epoch == last);
            CHECK_FALSE(ranks_[rank].joining);
        }
        if (last > 0) CHECK(epochs_[last] == alive);
    }

private:
    static constexpr int kRanks = 6;
    struct Rank {
        std::deque<control::ToRank> inbox;
        std::deque<Policy::Input> outbox;
        std::uint32_t epoch = 0, incarnation = 0;
        int votes = 0;
        bool dead = false, joining = false, voting = false;
    };

    void advance(bool kill) {
        const int number = static_cast<int>(random_() % kRanks);
        Rank& rank = ranks_[number];
        if (kill && !rank.dead) {
            rank.dead = true;
            rank.outbox.emplace_back(death(number));
        } else if (random_() % 2 == 0 && !rank.outbox.empty()) {
            const Policy::Input input = rank.outbox.front();
            rank.outbox.pop_front();
            for (const auto& action : job_(input)) carry_out(action);
        } else if (!rank.dead && !rank.inbox.empty()) {
            hear(number, rank.inbox.front());
            rank.inbox.pop_front();
        } else if (!rank.dead && !rank.joining && !std::exchange(rank.voting, true)) {
            rank.outbox.emplace_back(FromRank{number, control::Vote{rank.epoch, random_() % 8 != 0}});
        }
    }

    void carry_out(const Policy::Action& action) {
        if (const auto* const tell = std::get_if<TellRanks>(&action)) {
            if (const auto* const revoke = std::get_if<control::Revoke>(&tell->message)) revoke_ = *revoke;
            for (Rank& rank : ranks_) rank.inbox.push_back(tell->message);
        } else if (const auto* const respawn = std::get_if<Respawn>(&action)) {
            Rank& rank = ranks_[respawn->rank];
            rank = {.inbox = {revoke_},
                    .epoch = revoke_.epoch,
                    .incarnation = rank.incarnation + 1,
                    .voting = true};
        }
    }

    void hear(int number, const control::ToRank& message) {
        Rank& rank = ranks_[number];
        if (const auto* const revoke = std::get_if<control::Revoke>(&message)) {
            REQUIRE(revoke->epoch == rank.epoch);
            if (std::exchange(rank.joining, true)) return;
            rank.outbox.emplace_back(
                FromRank{number, control::Join{rank.epoch, std::to_string(rank.incarnation)}});
        } else if (const auto* const epoch = std::get_if<control::Epoch>(&message)) {
            REQUIRE((rank.joining && epoch->epoch == rank.epoch + 1));
            std::vector<int> members;
            for (const control::Member& member : epoch->members) {
                members.push_back(member.rank);
                REQUIRE(member.address ==
                        std::to_string(member.incarnation));  // never a dead process's address
            }
            REQUIRE(std::binary_search(members.begin(), members.end(), number));
            REQUIRE(epochs_.try_emplace(epoch->epoch, members).first->second == members);
            rank.epoch = epoch->epoch;
            rank.votes = 0;
            rank.joining = rank.voting = false;
        } else if (const auto* const verdict = std::get_if<control::Verdict>(&message)) {
            REQUIRE((rank.voting && !rank.joining && verdict->epoch == rank.epoch));
            REQUIRE(verdicts_.try_emplace({rank.epoch, rank.votes++}, verdict->yes).first->second ==
                    verdict->yes);
            rank.voting = false;
        }
    }

    std::mt19937 random_;
    Job job_;
    std::vector<Rank> ranks_;
    control::Revoke revoke_;
    std::map<std::uint32_t, std::vector<int>> epochs_;
    std::map<std::pair<std::uint32_t, int>, bool> verdicts_;
};

}  // namespace

TEST_CASE("survivors agree on every epoch's members and every verdict, and the last epoch holds them all") {
    for (unsigned seed = 0; seed < 200; ++seed) {
        CAPTURE(seed);
        Simulation(seed, seed % 2 == 0 ? OnFailure::shrink : OnFailure::respawn).run();
    }
}

TEST_CASE("ranks that rankrun stops are not failures") {
    Job job({}, 3);
    CHECK(only<StopRanks>(job(death(1, Reason::exit, 3))).at(0).signal == SIGTERM);
    CHECK(job(death(0, Reason::signal, 143)).empty());
    CHECK(job.code() == 3);
}

TEST_CASE("the time-out spans restarts") {
    Job job({OnFailure::restart}, 2);
    const auto deadline = job.policy.deadline();
    job.now += 10min;
    job(death(0));
    CHECK(only<Relaunch>(job(AllIdle{})).size() == 1);
    job(Launched{2});
    CHECK(job.policy.deadline() == deadline);
    job.wait();
    CHECK(job.code() == 124);
}

TEST_CASE("a rank that does not join a recovery is killed at the deadline") {
    Job job({OnFailure::shrink}, 3);
    job(death(0));
    job(FromRank{1, control::Join{}});
    const auto kills = only<KillRank>(job.wait());
    REQUIRE(kills.size() == 1);
    CHECK(kills[0].rank == 2);
    CHECK(std::get<control::Epoch>(only<TellRanks>(job(death(2, Reason::hang, 124))).back().message)
              .members.size() == 1);
}

TEST_CASE("an early death waits for a sign of the library") {
    Job job({OnFailure::respawn}, 2, false);
    CHECK(only<Respawn>(job(death(0))).empty());
    SECTION("and is absorbed with one") {
        CHECK(only<Respawn>(job(FromRank{1, control::Hello{}})).size() == 1);
    }
    SECTION("and ends the job without") {
        job.wait();
        CHECK(job.code() == 137);
    }
}

TEST_CASE("a rank's own error is not hidden by survivors that merely finish") {
    const auto [reason, code] = GENERATE(std::pair(Reason::exit, 1), std::pair(Reason::signal, 0));
    Job job({OnFailure::shrink}, 2);
    job(death(0, reason, 1));
    job(RankEnded{.rank = 1});
    CHECK(job.code() == code);
}

TEST_CASE("a replacement is stopped if the others finish before it joins") {
    Job job({OnFailure::respawn}, 2);
    job(death(0));
    CHECK(only<StopRanks>(job(RankEnded{.rank = 1})).at(0).signal == SIGTERM);
    CHECK(job.code() == 0);
}
