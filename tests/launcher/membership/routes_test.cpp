#include "membership/routes.hpp"

#include "catch.hpp"

namespace rankrun::launcher {
namespace {

// How often it dials in 1,000 ticks of a second.
int dials_in_1000_ticks(bool peers_kernel_accepts) {
    Self self;
    Routes routes(self);
    Routes::Route& route = routes.add({.addresses = {"address"}, .port = 1});
    for (int tick = 0; tick < 1000; ++tick) {
        if (peers_kernel_accepts) routes.on_heard(route, route.dialing);
        self.now += std::chrono::seconds(1);
        routes.tick();
    }
    return static_cast<int>(std::ranges::count_if(
        self.effects, [](const Effect& effect) { return std::holds_alternative<net::Dial>(effect); }));
}

}  // namespace

TEST_CASE("dials back off from a leader that is late, and not from one that is unreachable") {
    CHECK(dials_in_1000_ticks(/*peers_kernel_accepts=*/true) == 7);
    CHECK(dials_in_1000_ticks(/*peers_kernel_accepts=*/false) > 500);
}

}  // namespace rankrun::launcher
