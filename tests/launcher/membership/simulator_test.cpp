// RANKRUN_TEST_SEEDS says how many jobs to simulate. RANKRUN_TEST_SEED says with which seed to begin;
// on its own, it runs that one job and prints its course.
#include "simulator.hpp"

#include <cstdlib>
#include <set>

#include "catch.hpp"

namespace simulator {

TEST_CASE("two attempts never run at once, harmless faults do no harm, and all get the job's exit code") {
    const char* const count = std::getenv("RANKRUN_TEST_SEEDS");
    const char* const only = std::getenv("RANKRUN_TEST_SEED");
    const int first = only != nullptr ? std::atoi(only) : 0;
    const int seeds = count != nullptr ? std::atoi(count) : only != nullptr ? 1 : 2000;
    std::set<int> codes;
    std::set<Fault::Kind> outlived;
    std::set<std::string> features;
    for (int seed = first; seed < first + seeds; ++seed) {
        INFO("in seed " << seed);
        Job job(seed, seed % 500 == 499 ? 100 : 1 + seed % 11);
        job.verbose = seeds == 1;
        const std::string broken = job.run();
        if (!broken.empty()) FAIL_CHECK("seed " << seed << ": " << broken);
        if (const auto code = job.code()) codes.insert(*code);
        outlived.merge(job.outlived());
        features.insert(job.features().begin(), job.features().end());
    }
    if (seeds == 1) return;
    // So that the jobs are not all of one dull kind.
    CHECK(codes == std::set{0, 124, 125, 139, 143});
    for (const auto kind : {Fault::Kind::kill, Fault::Kind::outage, Fault::Kind::pause})
        CHECK(outlived.contains(kind));
    CHECK(features ==
          std::set<std::string>{
              "a connection was reset", "a follower left", "a latecomer ran", "a latecomer was elected",
              "a launcher had the code without a Finish", "a launcher that had lost the job ran again",
              "a launcher was started again, and joined", "a leader died in the middle of a broadcast",
              "a leader left", "a second successor was elected", "a spare ran", "a successor launched",
              "ranks were respawned on a spare"});
}

TEST_CASE("a spare keeps the job at its size, whichever launcher is lost in whichever way") {
    using Kind = Fault::Kind;
    for (const Kind loss : {Kind::kill, Kind::crash, Kind::pause, Kind::outage, Kind::rejection, Kind::mute,
                            Kind::deaf, Kind::term}) {
        for (const int victim : {0, 1}) {
            INFO("fault " << static_cast<int>(loss) << " at launcher " << victim);
            HubOptions options{.failure = {OnFailure::restart},
                               .node_rules = {.spares = 1, .failover = victim == 0}};
            Job job(4, options, loss, victim);
            CHECK(job.run() == "");
            CHECK(job.code() == 0);  // with no --min-ranks, a smaller job would have ended with 125
            CHECK(job.features().contains("a spare ran"));
        }
    }
}

}  // namespace simulator
