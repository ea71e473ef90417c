#include <functional>
#include <random>

#include "catch.hpp"
#include "diagnosis/hang.hpp"
#include "diagnosis/pace.hpp"
#include "diagnosis/stderr_tail.hpp"

namespace verdicts_test {

using namespace rankrun::launcher;
using Ranks = std::vector<int>;

// A job whose ranks have all stayed in one call.
QueryResult waiting(int size, Wait wait = Wait::ranks, const std::string& call = "MPI_Allreduce") {
    QueryResult look;
    for (int rank = 0; rank < size; ++rank) {
        look.looks.push_back({.id = {0, rank},
                              .owner = {0, rank},
                              .host = "node1",
                              .pid = 100 + rank,
                              .size = size,
                              .samples = 60,
                              .waiting = 60,
                              .wait = wait,
                              .call = call});
    }
    return look;
}

Ranks ranks_in(const Verdict& verdict) {
    Ranks ranks;
    for (const ProcId id : verdict.ranks) ranks.push_back(id.rank);
    return ranks;
}

Ranks blamed(const QueryResult& look, const Standstill& standstill = {}) {
    return ranks_in(find_hang(look, standstill).value());
}

TEST_CASE("a rank that does not wait hangs, unless it works") {
    QueryResult look = waiting(4);
    look.looks[2].waiting = 0;
    look.looks[2].place = "load (data.py:41)";
    CHECK(find_hang(look, {})->headline() ==
          "rank 2 (node1) hangs in load (data.py:41); the other 3 ranks wait for it in MPI_Allreduce");
    look.looks[2].works = true;
    CHECK(!find_hang(look, {}));
    CHECK(blamed(look, {.is_certain = true}) == Ranks{2});
}

TEST_CASE("a coordinator that waits for many workers is no hang") {
    QueryResult look = waiting(4, Wait::ranks, "MPI_Recv");
    for (const int rank : {1, 2, 3}) {
        look.looks[rank].waiting = 0;
        look.looks[rank].moved = true;
    }
    CHECK(!find_hang(look, {}));
}

TEST_CASE("another call counts against a rank only beside a collective of most") {
    QueryResult look = waiting(4);
    look.looks[1].call = "MPI_Barrier";
    CHECK(blamed(look) == Ranks{1});
    look.looks[2].call = "MPI_Barrier";
    CHECK(blamed(look).empty());
    look = waiting(4, Wait::ranks, "MPI_Recv");
    look.looks[1].call = "MPI_Barrier";
    CHECK(blamed(look).empty());
}

TEST_CASE("among ranks that wait for their GPUs, only evidence names one") {
    QueryResult look = waiting(4, Wait::gpu, "cuLaunchKernel");
    look.looks[0].call = "cuStreamSynchronize";
    look.nccl = {.findings = {{NcclFinding::Kind::behind, 100, 0, "has launched less"}}};
    CHECK(blamed(look, {.is_certain = true}).empty());
    CHECK(find_hang(look, {.seen_for = Duration(6000)})->kind == Verdict::Kind::unknown);
    CHECK(find_hang(look, {.seen_for = Duration(30000)})->kind == Verdict::Kind::hang);

    SECTION("a rank that is behind and waits for something else") {
        look.looks[0].wait = Wait::ranks;
        CHECK(blamed(look) == Ranks{0});
    }
    SECTION("a pid that two ranks have") {
        look.looks[3].pid = look.looks[2].pid;
        look.nccl->findings = {{NcclFinding::Kind::silent, 102, -1}};
        CHECK(blamed(look).empty());
        look.nccl->findings[0].rank = 3;
        CHECK(blamed(look) == Ranks{3});
    }
    SECTION("counts that rise") {
        look.nccl->moves = true;
        CHECK(!find_hang(look, {}));
    }
}

TEST_CASE("a rank that is not seen has exited only if every host was seen") {
    QueryResult look = waiting(4);
    look.looks.pop_back();
    const int local_size = GENERATE(0, 3, 4);
    for (RankLook& rank : look.looks) rank.local_size = local_size;
    add_exited_ranks(look, /*all_hosts_answered=*/false);
    CHECK(blamed(look) == (local_size == 4 ? Ranks{3} : Ranks{}));
}

TEST_CASE("a wait in another call than at the last look is progress") {
    const QueryResult earlier = waiting(2);
    QueryResult later = earlier;
    later.looks[0].fingerprint = later.looks[1].fingerprint = 5;
    extend_back(later, earlier);
    CHECK(!find_hang(later, {}));
}

// Eight looks of 60 samples, in each of which a rank waits with the given chance.
Verdict pace_of(int size, unsigned seed, const std::function<double(int rank, int look)>& chance) {
    std::mt19937 random(seed);
    Pace pace;
    for (int number = 0; number < 8; ++number) {
        QueryResult look = waiting(size);
        for (RankLook& rank : look.looks) {
            rank.waiting = std::binomial_distribution(60, chance(rank.id.rank, number))(random);
            rank.moved = true;
        }
        pace.add(look);
        if (const auto verdict = pace.settled_verdict()) return *verdict;
    }
    return pace.final_verdict();
}

TEST_CASE("chance makes no rank slow, and a slow one is found among many") {
    const int size = GENERATE(2, 8, 512);
    const unsigned seed = GENERATE(range(0U, 10U));
    CHECK(pace_of(size, seed, [](int, int) { return 0.3; }).kind == Verdict::Kind::healthy);
    CHECK(ranks_in(pace_of(size, seed, [](int rank, int) { return rank == 1 ? 0.02 : 0.18; })) == Ranks{1});
}

TEST_CASE("one checkpoint makes no rank slow") {
    const auto chance = [](int rank, int look) { return rank > 0 && look == 1 ? 0.99 : 0.02; };
    CHECK(pace_of(4, 1, chance).kind == Verdict::Kind::healthy);
}

TEST_CASE("only a library of collectives shows a time-out") {
    CHECK(shows_timeout(
        "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 3000ms for recv"));
    CHECK(shows_timeout(
        "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, OpType=ALLREDUCE"));
    CHECK(!shows_timeout("TimeoutError: Timed out waiting for the download"));
}

TEST_CASE("Python's dump at a crash becomes one line") {
    CHECK(condensed_tail(
              "loading\nFatal Python error: Segmentation fault\n\n"
              "Thread 0x01 (most recent call first):\n  File \"/a/log.py\", line 2 in log\n\n"
              "Current thread 0x02 (most recent call first):\n  File \"/a/data.py\", line 41 in load\n"
              "  File \"train.py\", line 9 in <module>\n\nExtension modules: " +
              std::string(9000, 'x') + "\n") ==
          "loading\nFatal Python error: Segmentation fault in load (data.py:41) <- <module> (train.py:9)\n");
}

}  // namespace verdicts_test
