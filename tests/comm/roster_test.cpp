#include "roster.hpp"

#include "catch.hpp"
#include "rankrun/error.hpp"

using namespace rankrun::comm;

namespace {

Member member(int launch_rank, const std::string& host, char cpus = 1, int position = -1, int launcher = 0) {
    Member made{launch_rank};
    made.address.host = host;
    made.address.cpus = std::string(1, cpus);
    made.address.ring_position = position;
    made.address.node_rank = launcher;
    return made;
}

}  // namespace

TEST_CASE("the ring enters each host once, although the ranks alternate between them") {
    const Roster roster(0, {member(0, "b"), member(1, "a"), member(2, "b"), member(3, "a")}, 2);
    CHECK(roster.ring == std::vector{0, 2, 1, 3});
    CHECK(roster.nodes == 2);
    CHECK(roster.along_ring(1) == 1);
    CHECK(roster.along_ring(-2) == 3);
}

TEST_CASE("the ring follows each launcher's GPU ring") {
    const Roster roster(0,
                        {member(0, "a", 1, 2), member(1, "a", 1, 0), member(2, "a", 1, 1),
                         member(3, "a", 1, 1, 1), member(4, "a", 1, 0, 1)},
                        0);
    CHECK(roster.ring == std::vector{1, 2, 0, 4, 3});
}

TEST_CASE("hosts of one name are told apart by their boot ids") {
    std::vector members = {member(0, "localhost"), member(1, "localhost")};
    members[1].address.boot_id = "other";
    const Roster roster(0, members, 0);
    CHECK(roster.nodes == 2);
    CHECK(roster.has_own_core);
}

TEST_CASE("a rank has a core to itself unless more ranks can run on its CPUs than there are") {
    CHECK(Roster(0, {member(0, "a", 0b01), member(1, "a", 0b10)}, 0).has_own_core);
    CHECK(Roster(0, {member(0, "a", 0b11), member(1, "a", 0b11)}, 0).has_own_core);
    CHECK_FALSE(
        Roster(0, {member(0, "a", 0b11), member(1, "a", 0b11), member(2, "a", 0b11)}, 0).has_own_core);
    const std::vector uneven = {member(0, "a", 0b01), member(1, "a", 0b10), member(2, "a", 0b01)};
    CHECK_FALSE(Roster(0, uneven, 0).has_own_core);
    CHECK(Roster(0, uneven, 1).has_own_core);
}

TEST_CASE("survivors are numbered densely, and named by both numbers") {
    const Roster roster(1, {member(1, "a"), member(4, "b")}, 4);
    CHECK(roster.rank == 1);
    CHECK(roster.name(1) == "rank 1 (launch rank 4) on b");
    CHECK_THROWS_AS(Roster(1, {member(1, "a")}, 0), rankrun::ProtocolError);
}

TEST_CASE("an address survives its encoding, and nothing else passes for one") {
    const std::string bytes = write_address({"namespace", "path", "name"}, std::string("a\0b", 3));
    const PeerAddress address = read_address(bytes);
    CHECK(address.worker == std::string("a\0b", 3));
    CHECK(address.beacon.path == "path");
    CHECK_FALSE(address.cpus.empty());
    for (std::size_t size = 0; size < bytes.size(); ++size) {
        CHECK_THROWS_AS(read_address(bytes.substr(0, size)), rankrun::ProtocolError);
    }
}
