// The judge of --each-pair, on made-up clusters.

#include "start/compare/pair_judge.hpp"

#include <functional>
#include <random>

#include "catch.hpp"

using namespace rankrun::launcher;

namespace {

using Benchmark = std::function<std::optional<double>(int, int)>;

PairJudge judged(int nodes, const Benchmark& benchmark, int* runs = nullptr) {
    PairJudge judge(nodes, false, 0);
    for (auto rounds = all_pairs_in_rounds(nodes); !rounds.empty(); rounds = judge.retests()) {
        for (const Round& round : rounds) {
            std::set<int> busy;
            for (const auto& [first, second] : round) {
                REQUIRE((busy.insert(first).second && busy.insert(second).second));
                judge.note({first, second}, benchmark(first, second));
                if (runs != nullptr) ++*runs;
            }
        }
    }
    return judge;
}

}  // namespace

TEST_CASE("a healthy cluster runs each pair once, in as few rounds as there can be") {
    for (int nodes = 2; nodes <= 33; ++nodes) {
        std::set<NodePair> met;
        int runs = 0;
        const PairJudge judge = judged(
            nodes, [&](int a, int b) { return met.insert(std::minmax(a, b)), 100 + a; }, &runs);
        CHECK((runs == nodes * (nodes - 1) / 2 && std::ssize(met) == runs));
        CHECK(std::ssize(all_pairs_in_rounds(nodes)) == nodes - 1 + nodes % 2);
        CHECK(judge.poor_pairs().empty());
    }
}

TEST_CASE("any one node is named, whether it fails, or is slow as the first, the second or both") {
    for (int nodes = 3; nodes <= 9; ++nodes) {
        for (int bad = 0; bad < nodes; ++bad) {
            const std::vector<Benchmark> faults{
                [bad](int a, int b) { return a == bad || b == bad ? std::nullopt : std::optional(100.0); },
                [bad](int a, int b) { return a == bad || b == bad ? 50 : 100; },
                [bad](int a, int) { return a == bad ? 50 : 100; },
                [bad](int, int b) { return b == bad ? 50 : 100; }};
            for (std::size_t fault = 0; fault < faults.size(); ++fault) {
                CAPTURE(nodes, bad, fault);
                const PairJudge judge = judged(nodes, faults[fault]);
                CHECK(judge.suspects() == std::set{bad});
                CHECK(judge.poor_pairs({bad}).empty());
            }
        }
    }
}

TEST_CASE("one poor pair blames neither of its nodes") {
    for (int nodes = 3; nodes <= 9; ++nodes) {
        const PairJudge judge = judged(nodes, [](int a, int b) { return a + b == 1 ? 10 : 100; });
        CHECK(judge.suspects().empty());
        CHECK(judge.poor_pairs() == std::vector<NodePair>{{0, 1}});
    }
}

TEST_CASE("slow nodes are found through noise and across switches, with few retests") {
    for (unsigned seed = 0; seed < 20; ++seed) {
        std::mt19937 random(seed);
        const std::set<int> bad{3, 4, 40};
        int runs = 0;
        const Benchmark benchmark = [&](int a, int b) {
            return (bad.contains(a) || bad.contains(b) ? 50
                    : a / 8 == b / 8                   ? 200
                                                       : 100) *
                   (random() % 50 == 0 ? 0.3 : 1);
        };
        CHECK(judged(64, benchmark, &runs).suspects() == bad);
        CHECK(runs < 2016 + 200);
    }
}
