// The matrix test, which measures every ordered pair of ranks. Disjoint pairs run at the same time. A
// direction that seems slow is then measured again alone, to rule out interference from other traffic.

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>

#include "bench.hpp"
#include "payload.hpp"

namespace rankrun::bench {
namespace {

constexpr int kMostRanks = 1024;
constexpr int kData = 0, kCount = 1, kAnswer = 2;
constexpr double kOutlierFactor = 2;

class Streams {
public:
    Streams(Communicator& comm, const Settings& settings, std::size_t bytes)
        : comm_(comm), settings_(settings) {
        const auto window = std::clamp<std::size_t>((std::size_t{16} << 20) / (bytes + 1), 1, 64);
        while (buffers_.size() < window) buffers_.emplace_back(bytes, settings.cuda);
    }

    /// Measures one direction. Both ranks call it, and only the sender gets the result.
    Direction run(int from, int to) {
        if (comm_.rank() == from) return send(to);
        receive(from);
        return {};
    }

private:
    // Batches start small and grow to the window's size, so that a slow link does not overrun the time limit.
    Direction send(int to) {
        fill_message(buffers_[0].host(), comm_.rank(), to, 0);
        buffers_[0].upload();
        send_batch(to, 1);  // untimed, because it connects the link
        const auto start = std::chrono::steady_clock::now();
        long sent = 0;
        double seconds = 0;
        while (settings_.iterations ? sent < *settings_.iterations
                                    : seconds < settings_.seconds.value_or(0.1)) {
            const long count =
                std::min({sent + 1, std::ssize(buffers_), settings_.iterations.value_or(LONG_MAX) - sent});
            send_batch(to, count);
            sent += count;
            seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        }
        Direction result{seconds * 1e6 / static_cast<double>(sent), comm_.rank(), to};
        comm_.send(to, kCount, std::array{0L});
        comm_.recv(to, kAnswer, std::span(&result.verified, 1));
        return result;
    }

    void send_batch(int to, long count) {
        comm_.send(to, kCount, std::array{count});
        std::vector<Request> requests;
        while (std::ssize(requests) < count) requests.push_back(comm_.isend(to, kData, buffers_[0].bytes()));
        for (Request& request : requests) request.wait();
        comm_.recv(to, kAnswer, {});
    }

    void receive(int from) {
        long used = 0;
        for (long count = 0; comm_.recv(from, kCount, std::span(&count, 1)), count > 0;
             used = std::max(used, count)) {
            std::vector<Request> requests;
            for (long slot = 0; slot < count; ++slot)
                requests.push_back(comm_.irecv(from, kData, buffers_.at(slot).bytes()));
            for (Request& request : requests) request.wait();
            comm_.send(from, kAnswer, {});
        }
        const bool right = std::all_of(buffers_.begin(), buffers_.begin() + used, [&](Payload& buffer) {
            buffer.download();
            return is_message(buffer.host(), from, comm_.rank(), 0);
        });
        comm_.send(from, kAnswer, std::array{right ? 1 : 0});
    }

    Communicator& comm_;
    const Settings& settings_;
    std::vector<Payload> buffers_;
};

// Returns two median times: of the directions between hosts, and of those within a host.
std::array<double, 2> typical_times(const Matrix& matrix) {
    std::array<std::vector<double>, 2> times;
    for (const Direction& each : matrix.directions)
        times.at(matrix.hosts[each.from] == matrix.hosts[each.to] ? 1 : 0).push_back(each.usec);
    std::array<double, 2> medians{};
    for (std::size_t kind = 0; kind < times.size(); ++kind) {
        std::sort(times.at(kind).begin(), times.at(kind).end());
        if (!times.at(kind).empty()) medians.at(kind) = times.at(kind)[(times.at(kind).size() - 1) / 2];
    }
    return medians;
}

void retest_outliers(Communicator& comm, Streams& streams, Matrix& matrix) {
    const std::array<double, 2> typical = typical_times(matrix);
    for (Direction& each : matrix.directions) {
        const double limit =
            kOutlierFactor * typical.at(matrix.hosts[each.from] == matrix.hosts[each.to] ? 1 : 0);
        for (int tries = 0; tries < 2 && each.usec > limit; ++tries) {
            Direction again;
            if (comm.rank() == each.from || comm.rank() == each.to) again = streams.run(each.from, each.to);
            comm.broadcast(each.from, std::span(&again, 1));
            each.usec = std::min(each.usec, again.usec);
            each.verified &= again.verified;
        }
        each.outlier = each.usec > limit ? 1 : 0;
    }
}

}  // namespace

Matrix matrix(Communicator& comm, const Settings& settings) {
    const int rank = comm.rank(), size = comm.size();
    if (size < 2 || size > kMostRanks)
        throw UsageError("matrix needs from 2 to 1024 ranks; try: rankrun -n 2 rankrun-bench matrix");
    Matrix result{settings.bytes.value_or(1 << 20)};
    for (int peer = 0; peer < size; ++peer) result.hosts.push_back(comm.link(peer).host);

    Streams streams(comm, settings, result.bytes);
    std::vector<Direction> own(size - 1);
    for (int round = 0; round < size; ++round) {
        comm.barrier();
        const int peer = (round - rank + size) % size;  // symmetric: the peer picks this rank too
        if (peer == rank) continue;
        for (const int from : {std::min(rank, peer), std::max(rank, peer)}) {
            const Direction measured = streams.run(from, rank + peer - from);
            if (from == rank) own[peer - (peer > rank ? 1 : 0)] = measured;
        }
    }
    result.directions.resize(own.size() * size);
    comm.allgather(own, result.directions);
    retest_outliers(comm, streams, result);
    return result;
}

}  // namespace rankrun::bench
