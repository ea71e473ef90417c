// Messages, one-sided access and links, between two ranks.

#include <ucp/api/ucp.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <thread>

#include "case.hpp"

namespace {

std::vector<int> counting(std::size_t count, int from) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), from);
    return numbers;
}

}  // namespace

RANK_CASE(matching) {
    auto comm = Communicator::connect();
    const int other = 1 - comm.rank();
    std::array<int, 4> in{};
    comm.send(other, 1, std::array{10});
    comm.send(other, 2, std::array{20, 21});
    comm.send(other, 0x7fffffff, {});
    comm.barrier();  // a collective's messages match no wildcard, nor the other way round

    Status status = comm.recv(other, 2, in);
    EXPECT(status.peer == other && status.tag == 2 && status.bytes == 8 && in[1] == 21);
    status = comm.recv(kAnySource, kAnyTag, in);
    EXPECT(status.peer == other && status.tag == 1 && status.bytes == 4 && in[0] == 10);
    status = comm.recv(other, kAnyTag, in);
    EXPECT(status.tag == 0x7fffffff && status.bytes == 0);
    comm.barrier();

    // Short and long messages keep their order, to a peer and to oneself.
    for (const int peer : {other, comm.rank()}) {
        std::vector<std::vector<int>> messages;
        std::vector<Request> sends;
        for (int i = 0; i < 200; ++i) messages.push_back(counting(i % 20 == 0 ? 100'000 : i, i));
        for (const auto& message : messages) sends.push_back(comm.isend(peer, 5, message));
        for (const auto& message : messages) {
            std::vector<int> got(100'000);
            got.resize(comm.recv(peer, 5, got).bytes / sizeof(int));
            EXPECT(got == message);
        }
        for (Request& send : sends) {
            while (!send.test()) std::this_thread::yield();
        }
    }
    std::thread([&] { EXPECT(comm.allreduce(1, Reduce::sum) == 2); }).join();
}

RANK_CASE(message_errors) {
    auto comm = Communicator::connect();
    const int other = 1 - comm.rank();
    std::array<char, 4> small{};
    EXPECT(mentions(EXPECT_THROWS(InvalidRank, comm.send(2, 0, small)), "the ranks are 0 to 1"));
    EXPECT_THROWS(InvalidRank, comm.send(kAnySource, 0, small));
    EXPECT_THROWS(InvalidRank, comm.irecv(-2, 0, small));
    EXPECT_THROWS(InvalidRank, comm.link(2));
    EXPECT_THROWS(InvalidArgument, comm.isend(other, kAnyTag, small));
    EXPECT_THROWS(InvalidArgument, comm.recv(other, -2, small));
    EXPECT(mentions(EXPECT_THROWS(Error, comm.recover()), "--on-failure"));

    for (const std::size_t bytes : {std::size_t{5}, std::size_t{10'000}, kLongMessage}) {
        const std::vector<char> message(bytes, 'x');
        std::vector<char> room(bytes, '-');
        Request send = comm.isend(other, 0, message);
        EXPECT_THROWS(Truncated, comm.recv(other, 0, std::span(room).first(bytes - 1)));
        EXPECT(room.back() == '-');
        send.wait();
    }
    EXPECT(comm.allreduce(1, Reduce::sum) == 2);

    comm.close();
    EXPECT(mentions(EXPECT_THROWS(Error, comm.barrier()), "closed"));
}

RANK_CASE(deadlines_and_cancellation) {
    auto comm = Communicator::connect();
    const int other = 1 - comm.rank();
    std::array<int, 1> in{};
    std::array<int, 1> untouched{};
    const Timeout timeout = EXPECT_THROWS(Timeout, comm.recv(other, 0, untouched, 20ms));
    EXPECT(mentions(timeout, "0.02 s for rank " + std::to_string(other)));
    comm.set_timeout(0ms);
    EXPECT_THROWS(Timeout, comm.recv(kAnySource, 0, untouched));
    comm.set_timeout(std::chrono::milliseconds::max());

    Request cancelled = comm.irecv(other, 0, untouched);
    EXPECT(!cancelled.test() && cancelled.cancel());
    EXPECT_THROWS(Interrupted, cancelled.wait());
    (void)comm.irecv(other, 0, untouched);

    Request patient = comm.irecv(other, 0, in);
    EXPECT_THROWS(Timeout, patient.wait(1ms));
    comm.barrier();
    comm.send(other, 0, std::array{42});
    EXPECT(patient.wait().bytes == 4 && in[0] == 42 && untouched[0] == 0);
    EXPECT(!patient.cancel() && patient.test());

    Request orphan = comm.irecv(other, 0, in);
    comm.close();
    EXPECT(mentions(EXPECT_THROWS(Error, orphan.wait()), "closed"));
}

// The receiver must not get what the sender put in its buffer after the send had timed out.
RANK_CASE(abandoned_send) {
    auto comm = Communicator::connect();
    std::vector<char> data(kLongMessage, 'a');
    Request warm_up = comm.isend(1 - comm.rank(), 1, data);
    comm.recv(1 - comm.rank(), 1, std::vector<char>(kLongMessage));
    warm_up.wait();
    if (comm.rank() == 0) {
        EXPECT_THROWS(Timeout, comm.send(1, 0, data, 50ms));
        EXPECT(mentions(EXPECT_THROWS(Error, comm.barrier()), "unusable"));
        std::fill(data.begin(), data.end(), 'b');
        make_file("reused");
        await_file("refused");
    } else {
        await_file("reused");
        EXPECT(mentions(EXPECT_THROWS(PeerFailed, comm.recv(0, 0, data)), "gave up a send"));
        make_file("refused");
    }
}

RANK_CASE(one_sided) {
    auto comm = Communicator::connect();
    const int other = 1 - comm.rank();
    const std::size_t count = 300'000 + comm.rank();
    std::vector<int> own = counting(count, 0);
    RegisteredMemory memory = comm.register_memory(own);
    EXPECT(memory.size(other) == (300'000 + other) * sizeof(int));

    std::vector<int> got(200'001);
    memory.get(other, 7 * sizeof(int), got);
    EXPECT(got == counting(got.size(), 7));
    comm.barrier();

    memory.put(other, 0, std::array{-1 - comm.rank()});
    memory.put(comm.rank(), sizeof(int), std::array{-9});
    memory.put(other, 2 * sizeof(int), counting(250'000, 1'000'000));
    memory.flush();
    comm.barrier();
    EXPECT(own[0] == -1 - other && own[1] == -9 && own[250'001] == 1'249'999 && own[250'002] == 250'002);
    EXPECT(comm.link(other).counters.bytes_put == 1'000'004 &&
           comm.link(other).counters.bytes_got == 800'004);

    EXPECT_THROWS(InvalidArgument, memory.put(other, memory.size(other) - 3, std::array{0}));
    EXPECT_THROWS(InvalidArgument, memory.get(other, SIZE_MAX, got));
    EXPECT_THROWS(InvalidRank, memory.get(2, 0, got));
    comm.barrier();
    comm.close();
    EXPECT_THROWS(Error, memory.get(other, 0, got));
}

// TRANSPORT
RANK_CASE(links) {
    auto comm = Communicator::connect();
    const int other = 1 - comm.rank();
    EXPECT(comm.link(other).state == LinkState::unconnected);
    comm.connect_all();
    EXPECT(comm.link(other).state == LinkState::connected);
    EXPECT(comm.link(other).transport.starts_with(arguments.at(0)));

    std::vector<char> in(100);
    comm.send(other, 0, std::vector<char>(10));
    comm.recv(other, 0, in);
    EXPECT(comm.describe_links().find("; sent 1 (10 B), received 1 (10 B)") != std::string::npos);

    if (comm.rank() == 0) {
        comm.disconnect(other);
        EXPECT(comm.link(other).state == LinkState::closed);
        comm.send(other, 0, std::vector<char>(kLongMessage, 'x'));
        EXPECT(comm.link(other).state == LinkState::connected &&
               comm.link(other).counters.messages_sent == 2);
    } else {
        in.resize(kLongMessage);
        EXPECT(comm.recv(other, 0, in).bytes == kLongMessage && in.back() == 'x');
    }
    EXPECT(comm.allreduce(1, Reduce::sum) == 2);
}

RANK_CASE(own_ucx_code) {
    auto comm = Communicator::connect();
    const int out = 100 + comm.rank();
    int in = 0;
    std::array<int, 1> stray{};
    Request wildcard = comm.irecv(kAnySource, kAnyTag, stray);
    const ucp_request_param_t plain{};
    for (void* const request :
         {ucp_tag_recv_nbx(comm.ucx_worker(), &in, sizeof in, 3, ~0ULL, &plain),
          ucp_tag_send_nbx(comm.ucx_endpoint(1 - comm.rank()), &out, sizeof out, 3, &plain)}) {
        EXPECT(!UCS_PTR_IS_ERR(request));
        if (request == nullptr) continue;
        while (ucp_request_check_status(request) == UCS_INPROGRESS) comm.progress();
        ucp_request_free(request);
    }
    EXPECT(in == 101 - comm.rank() && wildcard.cancel());
    comm.barrier();
}
