// Jobs under --on-failure shrink or respawn, whose ranks kill themselves at chosen moments.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "case.hpp"

namespace {

void expect_members(Communicator& comm, const std::vector<int>& members) {
    EXPECT(std::vector<int>(comm.members().begin(), comm.members().end()) == members);
    EXPECT(comm.launch_rank() == rank_in_environment() && members[comm.rank()] == comm.launch_rank());
    EXPECT(comm.is_leader() == (comm.launch_rank() == members[0]));
    std::vector<int> values(50'000, comm.launch_rank());  // long enough for the ring
    comm.allreduce(values, values, Reduce::sum);
    EXPECT(values.back() == std::accumulate(members.begin(), members.end(), 0));
}

// Once all others have got here, so that their earlier calls have returned.
void die_together_with(Communicator& comm, int victim) {
    make_file("ready-" + std::to_string(comm.launch_rank()));
    if (comm.launch_rank() != victim) return;
    for (const int member : comm.members()) await_file("ready-" + std::to_string(member));
    die();
}

}  // namespace

// Six ranks. None of the calls involves the rank that dies.
RANK_CASE(every_call_is_revoked) {
    auto comm = Communicator::connect();
    std::vector<char> data(kLongMessage);
    std::array<char, 1> cell{};
    RegisteredMemory memory = comm.register_memory(cell);
    Request pending = comm.irecv(kAnySource, 5, cell);
    die_together_with(comm, 0);

    const Revoked revoked = EXPECT_THROWS(Revoked, [&] {
        if (comm.rank() == 1) comm.recv(2, 0, data);
        if (comm.rank() == 2) comm.send(3, 0, data);
        if (comm.rank() == 3) pending.wait();
        if (comm.rank() == 4) (void)comm.agree(true);
        comm.barrier();
    }());
    EXPECT(revoked.epoch() == 0 && revoked.failed() == std::vector{0});
    EXPECT_THROWS(Revoked, comm.send(comm.rank(), 0, {}));
    EXPECT_THROWS(Revoked, comm.irecv(1, 0, cell));
    EXPECT_THROWS(Revoked, comm.allreduce(1, Reduce::sum));
    EXPECT_THROWS(Revoked, comm.agree(true));
    EXPECT_THROWS(Revoked, pending.test());
    EXPECT_THROWS(Revoked, memory.get(1, 0, cell));

    EXPECT(comm.recover().epoch() == 1);
    expect_members(comm, {1, 2, 3, 4, 5});
    EXPECT_THROWS(Revoked, pending.wait());
    EXPECT_THROWS(Revoked, memory.flush());
    EXPECT(comm.agree(true) && !comm.agree(comm.rank() != 3));
}

RANK_CASE(old_messages_never_match) {
    auto comm = Communicator::connect();
    std::array<int, 1> old_receive{};
    std::array<int, 1> in{};
    Request pending = comm.irecv(kAnySource, 2, old_receive);
    if (comm.rank() < 2) comm.send(1 - comm.rank(), 1, std::array{111});
    comm.barrier();
    die_together_with(comm, 2);
    EXPECT_THROWS(Revoked, comm.barrier());
    const LinkCounters before = comm.link(1 - comm.rank()).counters;
    comm.recover();
    EXPECT(comm.link(1 - comm.rank()).counters.messages_sent == before.messages_sent &&
           before.messages_sent > 0);

    comm.send(1 - comm.rank(), 1, std::array{222});
    comm.send(1 - comm.rank(), 2, std::array{333});
    EXPECT(comm.recv(kAnySource, kAnyTag, in).tag == 1 && in[0] == 222);
    EXPECT(comm.recv(kAnySource, kAnyTag, in).tag == 2 && in[0] == 333 && old_receive[0] == 0);
    comm.barrier();
}

// before|after: the leader dies in that callback of the first recovery.
RANK_CASE(death_during_recovery) {
    auto comm = Communicator::connect();
    const bool dies_before = arguments.at(0) == "before";
    std::string calls;
    comm.before_recovery([&](Communicator& old) {
        calls += "<" + std::to_string(old.epoch());
        EXPECT_THROWS(Error, old.recover());
        if (dies_before && old.launch_rank() == 0) die();
    });
    comm.after_recovery([&](Communicator& next) {
        if (next.launch_rank() == 0) {
            for (const int member : {1, 2}) await_file("entered-" + std::to_string(member));
            die();
        }
        make_file("entered-" + std::to_string(next.launch_rank()));
        calls += ">" + std::to_string(next.epoch());
        next.barrier();
    });
    die_together_with(comm, 3);
    EXPECT_THROWS(Revoked, comm.barrier());
    comm.recover();
    EXPECT(calls == (dies_before ? "<0>1" : "<0>1<1>2"));
    expect_members(comm, {1, 2});
}

// VICTIM MEMBERS...
RANK_CASE(death_before_connect) {
    if (rank_in_environment() == std::stoi(arguments.at(0)) && access("died", F_OK) != 0) {
        make_file("died");
        die();
    }
    auto comm = Communicator::connect();
    std::vector<int> members;
    for (std::size_t i = 1; i < arguments.size(); ++i) members.push_back(std::stoi(arguments[i]));
    EXPECT(comm.epoch() == 1 && comm.backend() == "launcher");
    expect_members(comm, members);
}

RANK_CASE(replacement_joins) {
    auto comm = Communicator::connect();
    if (!comm.is_replacement()) {
        comm.barrier();
        die_together_with(comm, 1);
        EXPECT_THROWS(Revoked, comm.barrier());
        EXPECT(comm.link(1).counters.messages_sent > 0 || comm.link(1).counters.messages_received > 0);
        comm.recover();
        const LinkInfo link = comm.link(1);
        EXPECT(link.state == LinkState::unconnected && link.counters.messages_sent == 0);
    }
    EXPECT(comm.epoch() == 1 && comm.link(1).incarnation == 1 && comm.link(0).incarnation == 0);
    EXPECT(comm.is_replacement() == (comm.rank() == 1));
    expect_members(comm, {0, 1, 2});
}

// Rank 0 dies as soon as it has a verdict, which the others may get together with the revocation.
RANK_CASE(verdict_outlives_the_epoch) {
    auto comm = Communicator::connect();
    for (int size = comm.size(); size > 2; --size) {
        EXPECT(comm.size() == size && comm.agree(true));
        if (comm.is_leader()) die();
        EXPECT_THROWS(Revoked, comm.agree(true));
        comm.recover();
    }
}

RANK_CASE(recover_without_a_failure) {
    auto comm = Communicator::connect();
    for (unsigned epoch = 0; epoch < 3; ++epoch) {
        EXPECT(comm.agree(true));
        if (comm.rank() == 0) {
            EXPECT_THROWS(Timeout, comm.send(1, 0, std::vector<char>(kLongMessage), 10ms));
        } else {
            EXPECT(EXPECT_THROWS(Revoked, comm.barrier()).failed().empty());
        }
        EXPECT(comm.recover().epoch() == epoch + 1);
        expect_members(comm, {0, 1, 2});
    }
}

RANK_CASE(recover_times_out) {
    auto comm = Communicator::connect();
    die_together_with(comm, 2);
    EXPECT_THROWS(Revoked, comm.barrier());
    if (comm.rank() == 0) {
        EXPECT_THROWS(Timeout, comm.recover(10ms));
        EXPECT_THROWS(Revoked, comm.barrier());
        make_file("timed-out");
    }
    await_file("timed-out");
    EXPECT(comm.recover().epoch() == 1);
    expect_members(comm, {0, 1});
}

// Rank 1 deadlocks outside the library, and the others wait for it inside, all under the same promise.
RANK_CASE(progress_deadline) {
    auto comm = Communicator::connect();
    comm.barrier();
    comm.expect_progress(1s);
    while (comm.rank() == 1) pause();
    EXPECT(EXPECT_THROWS(Revoked, comm.barrier()).failed() == std::vector{1});
    comm.recover();
    comm.expect_progress(0s);
    expect_members(comm, {0, 2});
}
