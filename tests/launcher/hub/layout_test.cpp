#include "hub/layout.hpp"

#include "catch.hpp"
#include "hub/fences.hpp"

using namespace rankrun::launcher;

namespace {

// Each pair is a launcher's host and its GPU slots.
Layout layout_of(const std::vector<std::pair<std::string, int>>& launchers, std::optional<int> total = {},
                 int wanted = 0) {
    std::vector<Offer> offers;
    for (const auto& [host, slots] : launchers) {
        offers.push_back({static_cast<int>(offers.size()), host, host, wanted, slots});
    }
    return lay_out(offers, total);
}

std::vector<int> column(const Layout& layout, int NodeAssignment::*member = &NodeAssignment::ranks) {
    std::vector<int> values;
    for (const NodeAssignment& node : layout.nodes) values.push_back(node.*member);
    return values;
}

}  // namespace

TEST_CASE("ranks follow GPUs") {
    CHECK(column(layout_of({{"a", 4}, {"b", 1}, {"c", 0}})) == std::vector{4, 1, 1});
    CHECK(column(layout_of({{"a", 4}, {"b", 1}}, 10)) == std::vector{8, 2});
    CHECK(column(layout_of({{"a", 0}, {"b", 0}, {"c", 0}}, 7)) == std::vector{3, 2, 2});
    CHECK(column(layout_of({{"a", 1}, {"b", 8}}, 2)) == std::vector{1, 1});
    CHECK(column(layout_of({{"a", 5}, {"a", 5}})) == std::vector{3, 2});
    CHECK_THROWS_WITH(layout_of({{"a", 0}}, 20000), ContainsSubstring("at most 16384"));
}

TEST_CASE("ranks are numbered by launcher, and local ranks by host") {
    const Layout layout = layout_of({{"a", 0}, {"b", 0}, {"a", 0}}, {}, 2);
    CHECK(layout.hosts == 2);
    CHECK(column(layout, &NodeAssignment::first_rank) == std::vector{0, 2, 4});
    CHECK(column(layout, &NodeAssignment::node_rank) == std::vector{0, 1, 0});
    CHECK(column(layout, &NodeAssignment::first_local) == std::vector{0, 0, 2});
    CHECK(column(layout, &NodeAssignment::core_total) == std::vector{4, 2, 4});
    CHECK(node_of_rank(layout, 3)->launcher == 1);
    CHECK(node_of_rank(layout, 6) == nullptr);
    CHECK(node_of_rank(layout, -1) == nullptr);
}

TEST_CASE("launchers with the same cores and different GPUs learn each other's near cores") {
    const Layout layout = lay_out(
        {{0, "a", "a", 0, 1, "gpu0", "all", {"0-3"}}, {1, "a", "a", 0, 2, "gpu1", "all", {"4-7", "8-9"}}},
        {});
    CHECK(layout.nodes.at(0).core_near == std::vector<std::string>{"0-3", "4-7", "8-9"});
}

TEST_CASE("a fence waits for the launchers of its ranks, and for no others") {
    const Layouts layout{{0, layout_of({{"a", 0}, {"b", 0}, {"c", 0}}, {}, 2)}};
    Fences fences;
    CHECK_FALSE(fences.add(layout, 0, {Protocol::pmix, {{0, kEveryRank}}, {"whole"}}));
    CHECK_FALSE(fences.add(layout, 2, {Protocol::pmix, {{0, 1}, {0, 4}}, {"c1"}}));
    CHECK_FALSE(fences.add(layout, 2, {Protocol::pmix, {{0, 1}, {0, 4}}, {"c2"}}));
    for (const std::string turn : {"1", "2"}) {
        const auto complete = fences.add(layout, 0, {Protocol::pmix, {{0, 1}, {0, 4}}, {"a" + turn}}).value();
        CHECK(complete.launchers == std::vector{0, 2});
        CHECK(complete.fence.data == std::vector{"a" + turn, "c" + turn});
    }
}
