#include "job/spec.hpp"

#include "catch.hpp"
#include "cli/options.hpp"
#include "wire/codec.hpp"

namespace spec_test {

using namespace rankrun::launcher;
namespace wire = rankrun::wire;

TEST_CASE("a job survives being sent") {
    const Options sent = parse_options({"--total", "6", "-x", "A", "-x", "B=", "--stdin", "none", "--timeout",
                                        "90s", "--on-failure", "restart", "-vv", "app", "", "\n:"});
    const auto got = wire::decode<JobSpec>(wire::encode(static_cast<const JobSpec&>(sent)));
    CHECK(got.apps.at(0).command == std::vector<std::string>{"app", "", "\n:"});
    CHECK((!got.apps[0].settings.at(0).value && got.apps[0].settings.at(1).value == ""));
    CHECK((got.layout.total == 6 && !got.layout.ranks && !got.program.stdin_rank && got.verbosity.trace));
    CHECK((got.timeouts.job == std::chrono::seconds(90) && got.failure.action == OnFailure::restart));
}

TEST_CASE("the apps take the ranks in blocks, and the last takes the rest") {
    const HubOptions spec{.apps = {{.size = 1}, {.size = 2}, {}}};
    std::vector<std::size_t> apps;
    for (int rank = 0; rank < 5; ++rank) apps.push_back(spec.app_of(rank));
    CHECK(apps == std::vector<std::size_t>{0, 1, 1, 2, 2});
}

}  // namespace spec_test
