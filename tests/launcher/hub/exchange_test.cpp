#include "hub/exchange.hpp"

#include "catch.hpp"
#include "hub/layout.hpp"
#include "hub/spawn_layout.hpp"

namespace exchange_test {

using namespace rankrun::launcher;
using namespace std::chrono_literals;
using Result = Answer::Result;
using Assignments = std::vector<std::pair<int, int>>;  // launcher and ranks

Assignments nodes_of(const Layout& layout) {
    Assignments nodes;
    for (const NodeAssignment& node : layout.nodes) nodes.emplace_back(node.launcher, node.ranks);
    return nodes;
}

std::vector<Offer> offers_with(const std::vector<int>& gpus) {
    std::vector<Offer> offers;
    for (const int slots : gpus) {
        const std::string host = "node" + std::to_string(offers.size());
        offers.push_back({static_cast<int>(offers.size()), host, host, 0, slots});
    }
    return offers;
}

TEST_CASE("apps that differ in GPUs are spread by those") {
    const auto spread = [](const std::vector<int>& gpus, const Assignments& sizes_and_needs) {
        std::vector<App> apps;
        int total = 0;
        for (const auto& [size, need] : sizes_and_needs) {
            apps.push_back({.size = size, .rank_gpus = need});
            total += size;
        }
        return nodes_of(lay_out(offers_with(gpus), total, apps));
    };
    CHECK(spread({4, 4}, {{1, 0}, {8, 1}}) == Assignments{{0, 5}, {1, 4}});
    CHECK(spread({4, 4}, {{4, 1}, {2, 2}, {3, 0}}) == Assignments{{0, 4}, {1, 5}});
    CHECK(spread({2, 0, 0}, {{2, 1}, {6, 0}}) == Assignments{{0, 2}, {1, 3}, {2, 3}});
    CHECK(spread({0, 2}, {{3, 0}, {2, 1}}) == Assignments{{0, 3}, {1, 2}});
    CHECK(spread({4, 4}, {{1, 0}, {3, 0}}) == Assignments{{0, 2}, {1, 2}});
}

TEST_CASE("spawned ranks go where there is room, or where they are sent") {
    const std::vector<Offer> offers = offers_with({4, 4, 0});
    const auto place = [&](const std::vector<std::pair<int, std::string>>& sizes_and_hosts) {
        std::vector<App> apps;
        for (const auto& [size, hosts] : sizes_and_hosts)
            apps.push_back({.command = {"x"}, .size = size, .hosts = spawn_hosts(hosts)});
        return nodes_of(lay_out_spawned(apps, {{offers[0], 3}, {offers[1], 0}, {offers[2], 0}}, 1));
    };
    CHECK(place({{2, {}}, {3, {}}}) == Assignments{{0, 1}, {1, 4}});
    CHECK(place({{1, "node2.site:8"}, {2, "localhost"}, {1, {}}}) == Assignments{{2, 1}, {1, 3}});
    CHECK_THROWS_WITH(place({{1, "node0"}, {1, "node1"}, {1, "node0"}}),
                      ContainsSubstring("next to each other"));
    CHECK_THROWS_WITH(place({{kMaxRanks, {}}}), ContainsSubstring("at most"));
    CHECK_THROWS_WITH(place({{0, {}}}), ContainsSubstring("at least one rank"));
}

struct Board {
    Result ask(int rank, const auto& request) {
        answers.clear();
        names.ask({.rank = {0, rank}}, request, {});
        return answers.empty() ? Result::timed_out : answers.front().result;
    }
    std::vector<Answer> answers;
    Names names{[this](const Asker&, Answer answer) { answers.push_back(std::move(answer)); }};
};

TEST_CASE_METHOD(Board, "a lookup waits for its name, until its limit") {
    ask(1, Lookup{"s", {"k"}, 1, 5s});
    ask(2, Lookup{"other", {"k"}, 1, 9s});
    ask(0, Publish{"s", {{"k", "v"}}});
    CHECK((answers.size() == 2 && answers[1].names.at(0).value == "v"));
    REQUIRE(names.deadline() == Time(9s));
    names.tick(Time(9s));
    CHECK((answers.back().result == Result::timed_out && !names.deadline()));
}

TEST_CASE_METHOD(Board, "a name lasts as long as it was meant to") {
    using Lifetime = Publish::Lifetime;
    for (const char* value : {"1", "2"}) ask(0, Publish{"s", {{"queue", value}}, Lifetime::first_read});
    for (const char* value : {"1", "2"})
        CHECK((ask(1, Lookup{"s", {"queue"}}) == Result::done && answers[0].names.at(0).value == value));
    CHECK(ask(1, Lookup{"s", {"queue"}}) == Result::not_found);

    ask(0, Publish{"s", {{"own", ""}}, Lifetime::process});
    ask(0, Publish{"s", {{"ours", ""}}, Lifetime::job});
    names.forget({0, 0});
    CHECK((ask(1, Lookup{"s", {"own", "ours"}}) == Result::done && answers[0].names.size() == 1));
    names.forget({0, kEveryRank});
    CHECK(ask(1, Lookup{"s", {"ours"}}) == Result::not_found);
}

TEST_CASE_METHOD(Board, "names have a limit, and what is unpublished makes room") {
    const std::string half(kMaxNameBytes / 2, 'x');
    CHECK(ask(0, Publish{"s", {{"a", half}}}) == Result::done);
    CHECK(ask(0, Publish{"s", {{"b", half}}}) == Result::refused);
    CHECK(ask(0, Unpublish{"s", {"a"}}) == Result::done);
    CHECK(ask(0, Publish{"s", {{"b", half}}}) == Result::done);
}

}  // namespace exchange_test
