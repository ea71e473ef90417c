// Peers and launchers that go away, in a job that does not recover.

#include <unistd.h>

#include <array>
#include <csignal>

#include "case.hpp"

RANK_CASE(peer_finishes) {
    auto comm = Communicator::connect();
    std::array<int, 1> in{};
    if (comm.rank() == 1) {
        for (int i = 0; i < 3; ++i) comm.send(0, i, std::array{i});
        return;
    }
    EXPECT(EXPECT_THROWS(PeerFinished, comm.recv(1, 9, in)).peer() == 1);
    for (int i = 0; i < 3; ++i) EXPECT(comm.recv(1, i, in).bytes == 4 && in[0] == i);
    EXPECT_THROWS(PeerFinished, comm.recv(kAnySource, kAnyTag, in));
    EXPECT_THROWS(PeerFinished, comm.send(1, 0, std::vector<char>(kLongMessage)));
    EXPECT_THROWS(PeerFinished, comm.barrier());
}

// With a launcher, this ends in its kill. Without one, rank 0 finds out by itself.
RANK_CASE(peer_dies) {
    auto comm = Communicator::connect();
    if (comm.rank() == 1) {
        await_file("connected");
        die();
    }
    make_file("connected");
    EXPECT(EXPECT_THROWS(PeerFailed, comm.recv(1, 0, {})).peer() == 1);
    EXPECT(comm.link(1).state == LinkState::failed);
    EXPECT_THROWS(PeerFailed, comm.send(1, 0, {}));
}

// stop|die: rank 0 closes with a peer's queue full and a long send unanswered.
RANK_CASE(close_with_peer_gone) {
    const bool stops = arguments.at(0) == "stop";
    auto comm = Communicator::connect({.close_timeout = stops ? 200ms : 1h});
    comm.barrier();
    if (comm.rank() == 1) {
        make_file("going");
        std::raise(stops ? SIGSTOP : SIGKILL);
    }
    await_file("going");
    const std::vector<char> data(kLongMessage);
    std::vector<Request> sends;
    sends.push_back(comm.isend(1, 0, data));
    for (int i = 0; i < 1000; ++i) sends.push_back(comm.isend(1, 0, std::span(data).first(1000)));
    comm.close();
}

RANK_CASE(close_flushes) {
    auto comm = Communicator::connect();
    std::vector<char> data(kLongMessage, comm.rank() == 0 ? 'x' : '-');
    if (comm.rank() == 0) {
        std::vector<Request> sends;
        for (int i = 0; i < 1000; ++i) sends.push_back(comm.isend(1, 0, std::span(data).first(1000)));
        sends.push_back(comm.isend(1, 0, data));
        make_file("closing");
        comm.close();
    } else {
        await_file("closing");
        for (int i = 0; i <= 1000; ++i) comm.recv(0, 0, data);
        EXPECT(data.back() == 'x');
    }
}

RANK_CASE(launcher_dies) {
    auto comm = Communicator::connect();
    say("waiting");
    EXPECT_THROWS(LauncherLost, comm.recv(0, 0, {}));
    EXPECT_THROWS(LauncherLost, comm.barrier());
}

RANK_CASE(connect_twice) {
    for (int time = 0; time < 2; ++time) {
        auto comm = Communicator::connect();
        EXPECT(comm.allreduce(1, Reduce::sum) == comm.size());
    }
}

// The test decides for how long rank 0 stays away from the library.
// The last rank waits in the library until the test lets rank 0 go on.
RANK_CASE(long_wait) {
    auto comm =
        Communicator::connect({.waiting = arguments.at(0) == "spin" ? Waiting::spin : Waiting::yield});
    comm.barrier();
    if (comm.rank() == comm.size() - 1) say("waiting " + std::to_string(getpid()));
    if (comm.rank() == 0) await_file("go-on");
    EXPECT(comm.allreduce(1, Reduce::sum) == comm.size());
}

RANK_CASE(long_computation) {
    auto comm = Communicator::connect();
    comm.barrier();
    say("computing " + std::to_string(getpid()));
    if (comm.rank() == 0) await_file("computed");
    EXPECT(comm.allreduce(1, Reduce::sum) == comm.size());
}
