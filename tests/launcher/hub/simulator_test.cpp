// RANKRUN_TEST_SEEDS says how many jobs to simulate.
#include "simulator.hpp"

#include <cstdlib>
#include <set>

#include "catch.hpp"

namespace simulator {

TEST_CASE("every job ends, with one exit code, and never runs two attempts at once", "[simulator]") {
    const char* const asked = std::getenv("RANKRUN_TEST_SEEDS");
    const int seeds = asked != nullptr ? std::atoi(asked) : 500;
    std::set<int> codes;
    std::set<Fate> outlived;
    std::set<std::string> features;
    for (int seed = 0; seed < seeds; ++seed) {
        INFO("seed " << seed);
        Job job(seed, seed % 250 == 249 ? 300 : 1 + seed % 9);
        const std::string broken = job.run();
        INFO(broken);
        CHECK(broken.empty());
        const int code = *job.launchers().front().exit_code;
        codes.insert(code);
        features.insert(job.features().begin(), job.features().end());
        if (job.launchers().front().fate != Fate::sound) continue;  // or the others rightly leave it
        for (const Launcher& launcher : job.launchers()) {
            if (code == 0 && job.attempts() > 1 && !launcher.told_code) outlived.insert(launcher.fate);
        }
    }
    // So that the jobs are not all of one dull kind.
    CHECK(codes == std::set{0, 124, 125, 137, 139, 143});
    for (const Fate fate : {Fate::killed, Fate::cut_off, Fate::frozen}) CHECK(outlived.contains(fate));
    CHECK(features == std::set<std::string>{"a hub resigned", "a latecomer ran", "a spare ran",
                                            "a successor launched", "ranks were respawned on a spare"});
}

}  // namespace simulator
