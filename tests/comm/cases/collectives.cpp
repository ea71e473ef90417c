// Collectives against a serial reference. All ranks draw the same cases from one seed, and each can compute
// what every other contributes.

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <random>

#include "case.hpp"

namespace {

// Floats get small whole numbers, whose sum is exact in any order.
template <class T>
std::vector<T> contribution(std::uint64_t salt, int rank, std::size_t count, std::size_t from = 0) {
    std::vector<T> values(count);
    for (std::size_t i = 0; i < count; ++i) {
        std::uint64_t bits = (salt + rank * 0x1234567ULL + from + i) * 0x9e3779b97f4a7c15ULL;
        bits ^= bits >> 29;
        values[i] = std::is_floating_point_v<T> ? static_cast<T>(bits % 2001) - 1000 : static_cast<T>(bits);
    }
    return values;
}

// A vector as the collective sees it: as it is, or as a copy on the device.
template <class T>
class Operand {
public:
    Operand(std::vector<T> values, bool on_device) : values_(std::move(values)) {
        if (on_device) device_.emplace(values_.size() * sizeof(T)).upload(values_);
    }
    std::span<T> span() { return device_ ? device_->span<T>() : std::span(values_); }
    const std::vector<T>& values() {
        if (device_) device_->download(values_);
        return values_;
    }

private:
    std::vector<T> values_;
    std::optional<DeviceMemory> device_;
};

class Trials {
public:
    Trials(Communicator& comm, unsigned seed, bool use_device)
        : comm_(comm), random_(seed), placing_(seed + comm.rank() + 1), use_device_(use_device) {}

    std::size_t draw(std::size_t below) { return random_() % below; }

    void run_each(std::size_t bytes) {
        broadcast(bytes);
        allgather(bytes / comm_.size());
        alltoall(bytes / comm_.size());
        allreduce<double, float, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                  std::uint32_t, std::int64_t, std::uint64_t>(bytes, turn_++);
    }

private:
    using Byte = std::uint8_t;

    template <class T>
    Operand<T> operand(std::vector<T> values) {
        return {std::move(values), use_device_ && placing_() % 3 != 0};
    }

    void broadcast(std::size_t bytes) {
        const std::uint64_t salt = random_();
        const int root = static_cast<int>(draw(comm_.size()));
        auto data = operand(contribution<Byte>(salt, comm_.rank(), bytes));
        comm_.broadcast(root, data.span());
        EXPECT(data.values() == contribution<Byte>(salt, root, bytes));
    }

    void allgather(std::size_t block) {
        const std::uint64_t salt = random_();
        std::vector<Byte> expected;
        for (int rank = 0; rank < comm_.size(); ++rank) {
            const auto part = contribution<Byte>(salt, rank, block);
            expected.insert(expected.end(), part.begin(), part.end());
        }
        auto mine = operand(contribution<Byte>(salt, comm_.rank(), block));
        std::vector<Byte> initial(expected.size());
        const bool in_place = draw(2) == 0;
        if (in_place) std::copy_n(mine.values().begin(), block, initial.begin() + comm_.rank() * block);
        auto all = operand(initial);
        comm_.allgather(in_place ? all.span().subspan(comm_.rank() * block, block) : mine.span(), all.span());
        EXPECT(all.values() == expected);
    }

    void alltoall(std::size_t block) {
        const std::uint64_t salt = random_();
        std::vector<Byte> expected;
        for (int rank = 0; rank < comm_.size(); ++rank) {
            const auto part = contribution<Byte>(salt, rank, block, comm_.rank() * block);
            expected.insert(expected.end(), part.begin(), part.end());
        }
        auto out = operand(contribution<Byte>(salt, comm_.rank(), expected.size()));
        auto in = operand(std::vector<Byte>(expected.size()));
        comm_.alltoall(out.span(), in.span());
        EXPECT(in.values() == expected);
    }

    // Takes the types in turn, and the operations in turn, so that 30 calls cover all pairs.
    template <class... T>
    void allreduce(std::size_t bytes, unsigned turn) {
        unsigned index = turn % sizeof...(T);
        ((index-- == 0 ? allreduce_of<T>(bytes / sizeof(T), static_cast<Reduce>(turn % 3)) : void()), ...);
    }

    template <class T>
    void allreduce_of(std::size_t count, Reduce op) {
        const std::uint64_t salt = random_();
        std::vector<T> expected = contribution<T>(salt, 0, count);
        for (int rank = 1; rank < comm_.size(); ++rank) {
            const auto part = contribution<T>(salt, rank, count);
            for (std::size_t i = 0; i < count; ++i) {
                using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
                const auto sum = static_cast<T>(static_cast<Wide>(expected[i]) + static_cast<Wide>(part[i]));
                expected[i] = op == Reduce::sum   ? sum
                              : op == Reduce::min ? std::min(expected[i], part[i])
                                                  : std::max(expected[i], part[i]);
            }
        }
        const auto own = contribution<T>(salt, comm_.rank(), count);
        auto values = operand(own);
        auto separate = operand(std::vector<T>(count));
        const bool in_place = draw(2) == 0;
        comm_.allreduce(values.span(), (in_place ? values : separate).span(), op);
        EXPECT((in_place ? values : separate).values() == expected);
        EXPECT(in_place || values.values() == own);
    }

    Communicator& comm_;
    std::mt19937_64 random_;
    std::mt19937_64 placing_;  // differs between ranks, so host and device buffers meet in one call
    bool use_device_;
    unsigned turn_ = 0;
};

// Sums that depend on their order, and minima of NaNs, must still be the same bits on all ranks.
void expect_same_bits(Communicator& comm, std::size_t count, Reduce op) {
    std::vector<double> values(count);
    for (std::size_t i = 0; i < count; ++i) {
        values[i] =
            (i + comm.rank()) % 11 == 0 ? std::nan("") : std::sin(static_cast<double>(i) + comm.rank());
    }
    comm.allreduce(values, values, op);
    std::vector<double> first = values;
    comm.broadcast(0, first);
    EXPECT(std::memcmp(first.data(), values.data(), count * sizeof(double)) == 0);
}

}  // namespace

// SEED TRANSPORT [device]
RANK_CASE(collectives) {
    auto comm = Communicator::connect();
    Trials trials(comm, std::stoul(arguments.at(0)), arguments.size() > 2);
    trials.run_each(0);
    for (int trial = 0; trial < 38; ++trial) {
        const std::size_t magnitude = std::size_t{1} << trial / 2;
        trials.run_each(magnitude + trials.draw(magnitude));
    }
    trials.run_each((std::size_t{3} << 20) + trials.draw(std::size_t{1} << 20));
    for (const std::size_t count : {50, 20'000}) {
        expect_same_bits(comm, count, Reduce::sum);
        expect_same_bits(comm, count, Reduce::min);
    }
    const LinkInfo last = comm.link(comm.size() - 1);
    if (comm.rank() == 0 && comm.size() > 1)
        EXPECT(last.transport.find(arguments.at(1)) != std::string::npos);
    comm.barrier();
}

RANK_CASE(barrier_holds_everyone) {
    auto comm = Communicator::connect();
    for (int late = 0; late < comm.size(); ++late) {
        const std::string name = "arrived-" + std::to_string(late);
        if (comm.rank() == late) {
            for (int other = 0; other < comm.size(); ++other) {
                if (other != late) await_file(name + "-" + std::to_string(other));
            }
            make_file(name);
        } else {
            make_file(name + "-" + std::to_string(comm.rank()));
        }
        comm.barrier();
        EXPECT(access(name.c_str(), F_OK) == 0);
    }
}

RANK_CASE(collective_arguments) {
    auto comm = Communicator::connect();
    std::vector<int> four(4);
    std::vector<char> three(3);
    EXPECT_THROWS(InvalidRank, comm.broadcast(2, four));
    EXPECT_THROWS(InvalidArgument, comm.allgather(three, four));
    EXPECT_THROWS(InvalidArgument, comm.allgather(std::span(four).subspan(1, 2), four));
    EXPECT_THROWS(InvalidArgument, comm.alltoall(four, four));
    EXPECT_THROWS(InvalidArgument, comm.alltoall(three, std::vector<char>(3)));
    EXPECT_THROWS(InvalidArgument,
                  comm.allreduce(std::span(four).first(3), std::span(four).last(3), Reduce::sum));
    EXPECT_THROWS(InvalidArgument, comm.allreduce(three, three, NumberType::of<int>(), Reduce::sum));
    EXPECT(comm.agree(true));
    EXPECT(!comm.agree(comm.rank() == 0));

    // Sizes that differ between the ranks show on both sides, and end the communicator.
    std::vector<int> uneven(comm.rank() + 1);
    const Error error = EXPECT_THROWS(Error, comm.allreduce(uneven, uneven, Reduce::sum));
    EXPECT(mentions(error, comm.rank() == 0 ? "sent more than the 4 bytes" : "the same sizes"));
    EXPECT(mentions(EXPECT_THROWS(Error, comm.barrier()), "unusable since a collective failed"));
    make_file("done-" + std::to_string(comm.rank()));
    await_file("done-" + std::to_string(1 - comm.rank()));
}

RANK_CASE(ring_and_waiting) {
    auto comm = Communicator::connect();
    std::string ring = "ring";
    for (const int rank : comm.ring()) ring += " " + std::to_string(rank);
    if (comm.rank() == 0) say(ring + (comm.spins() ? ", spins" : ", yields"));

    // A long allgather talks to the two neighbours on the ring, and to no one else.
    std::vector<char> all(100'000 * comm.size());
    comm.allgather(std::vector<char>(100'000), all);
    const auto at = std::find(comm.ring().begin(), comm.ring().end(), comm.rank()) - comm.ring().begin();
    for (int peer = 0; peer < comm.size(); ++peer) {
        EXPECT((comm.link(peer).counters.bytes_sent > 0) == (peer == comm.ring()[(at + 1) % comm.size()]));
    }
}
