// The tests that report one time per message size.

#include <algorithm>
#include <chrono>
#include <vector>

#include "bench.hpp"
#include "payload.hpp"

namespace rankrun::bench {
namespace {

constexpr double kDefaultSeconds = 0.1;
constexpr long kMessagesInFlight = 64;
constexpr std::size_t kBytesInFlight = std::size_t{64} << 20;

double seconds_of(const auto& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool all_say(Communicator& comm, bool yes) {
    return comm.allreduce(yes ? 1 : 0, Reduce::min) == 1;
}

// Runs rounds of fill(round), run(count) and check(round), and times only run(). The last round is the
// measurement. The earlier ones warm up, and estimate how many operations fit in the requested time.
Result measure(Communicator& comm, const Settings& settings, std::size_t bytes, const auto& fill,
               const auto& run, const auto& check) {
    bool right = true;
    long round = 0;
    const auto timed_round = [&](long count) {
        fill(++round);
        comm.barrier();
        const double seconds = seconds_of([&] { run(count); });
        right = check(round) && right;
        return comm.allreduce(seconds, Reduce::max);
    };

    timed_round(1);
    long count = settings.iterations.value_or(1);
    if (settings.iterations) {
        timed_round(count / 10 + 1);
    } else {
        const double wanted = settings.seconds.value_or(kDefaultSeconds);
        double seconds = 0;
        while ((seconds = timed_round(count)) < wanted / 10) count *= 4;
        count = std::max(1L, static_cast<long>(static_cast<double>(count) * wanted / seconds));
    }
    const double seconds = timed_round(count);
    return {bytes, count, seconds * 1e6 / static_cast<double>(count), all_say(comm, right)};
}

// Pairs the first rank with the last, which are on different nodes if the job has several. Returns nothing
// for the other ranks.
std::optional<int> partner_of(const Communicator& comm, const Settings& settings) {
    const int last = comm.size() - 1;
    if (last == 0) {
        throw UsageError(settings.test + " needs 2 ranks; try: rankrun -n 2 rankrun-bench " + settings.test);
    }
    if (comm.rank() != 0 && comm.rank() != last) return std::nullopt;
    return last - comm.rank();
}

}  // namespace

Result wireup(Communicator& comm, const Settings& settings, std::size_t bytes) {
    const int rank = comm.rank();
    const int size = comm.size();
    Payload out(bytes * size, settings.cuda);
    Payload in(bytes * size, settings.cuda);
    const auto block = [bytes](std::span<std::byte> all, int peer) {
        return all.subspan(peer * bytes, bytes);
    };
    for (int peer = 0; peer < size; ++peer) fill_message(block(out.host(), peer), rank, peer, 0);
    out.upload();

    bool right = true;
    const double seconds = seconds_of([&] {
        std::vector<Request> requests;
        for (int distance = 1; distance < size; ++distance) {
            const int peer = (rank + distance) % size;
            requests.push_back(comm.irecv(peer, 0, block(in.bytes(), peer)));
            requests.push_back(comm.isend(peer, 0, block(out.bytes(), peer)));
        }
        for (Request& request : requests) right = request.wait().bytes == bytes && right;
    });
    in.download();
    for (int peer = 0; peer < size; ++peer) {
        right = right && (peer == rank || is_message(block(in.host(), peer), peer, rank, 0));
    }
    return {bytes, 1, seconds * 1e6, all_say(comm, right)};
}

Result latency(Communicator& comm, const Settings& settings, std::size_t bytes) {
    const std::optional<int> partner = partner_of(comm, settings);
    const int rank = comm.rank();
    Payload out(partner ? bytes : 0, settings.cuda);
    Payload in(partner ? bytes : 0, settings.cuda);
    const auto fill = [&](long round) {
        fill_message(out.host(), rank, partner.value_or(0), round);
        out.upload();
    };
    const auto run = [&](long count) {
        for (long done = 0; partner && done < count; ++done) {
            if (rank == 0) comm.send(*partner, 0, out.bytes());
            comm.recv(*partner, 0, in.bytes());
            if (rank != 0) comm.send(*partner, 0, out.bytes());
        }
    };
    const auto check = [&](long round) {
        in.download();
        return is_message(in.host(), partner.value_or(0), rank, round);
    };
    Result result = measure(comm, settings, bytes, fill, run, check);
    result.usec /= 2;
    return result;
}

Result bandwidth(Communicator& comm, const Settings& settings, std::size_t bytes) {
    const std::optional<int> partner = partner_of(comm, settings);
    const bool sends = comm.rank() == 0;
    const long window =
        std::clamp<long>(static_cast<long>(kBytesInFlight / (bytes + 1)), 1, kMessagesInFlight);
    // Concurrent receives must not share a buffer.
    std::vector<Payload> buffers;
    while (partner && std::ssize(buffers) < (sends ? 1 : window)) buffers.emplace_back(bytes, settings.cuda);
    long used = 0;

    const auto fill = [&](long round) {
        if (!sends) return;
        fill_message(buffers[0].host(), 0, *partner, round);
        buffers[0].upload();
    };
    const auto run = [&](long count) {
        if (!partner) return;
        used = std::min(count, window);
        std::vector<Request> requests;
        for (long left = count; left > 0; left -= window) {
            for (long slot = 0; slot < std::min(left, window); ++slot) {
                requests.push_back(sends ? comm.isend(*partner, 0, buffers[0].bytes())
                                         : comm.irecv(0, 0, buffers[slot].bytes()));
            }
            for (Request& request : requests) request.wait();
            requests.clear();
            // The sender waits for an ack, so that it cannot fill the receiver's memory with unexpected
            // messages.
            if (sends) {
                comm.recv(*partner, 1, {});
            } else {
                comm.send(0, 1, {});
            }
        }
    };
    const auto check = [&](long round) {
        return sends || std::all_of(buffers.begin(), buffers.begin() + used, [&](Payload& buffer) {
                   buffer.download();
                   return is_message(buffer.host(), 0, comm.rank(), round);
               });
    };
    return measure(comm, settings, bytes, fill, run, check);
}

Result putget(Communicator& comm, const Settings& settings, std::size_t bytes) {
    const int next = (comm.rank() + 1) % comm.size();
    Payload out(bytes, settings.cuda);
    Payload in(bytes, settings.cuda);
    std::vector<std::byte> shared(bytes);
    RegisteredMemory memory = comm.register_memory(shared);
    const auto fill = [&](long round) {
        fill_message(out.host(), comm.rank(), next, round);
        out.upload();
    };
    const auto run = [&](long count) {
        for (long done = 0; done < count; ++done) {
            memory.put(next, 0, out.bytes());
            memory.flush();
            memory.get(next, 0, in.bytes());
        }
    };
    const auto check = [&](long round) {
        in.download();
        return is_message(in.host(), comm.rank(), next, round);
    };
    return measure(comm, settings, bytes, fill, run, check);
}

Result allreduce(Communicator& comm, const Settings& settings, std::size_t bytes) {
    Payload addends(bytes, settings.cuda);
    Payload sums(bytes, settings.cuda);
    const auto fill = [&](long round) {
        fill_addends(addends.doubles(), comm.launch_rank(), round);
        addends.upload();
    };
    const auto run = [&](long count) {
        for (long done = 0; done < count; ++done) {
            comm.allreduce(addends.bytes(), sums.bytes(), NumberType::of<double>(), Reduce::sum);
        }
    };
    const auto check = [&](long round) {
        sums.download();
        return is_sum(sums.doubles(), comm.members(), round);
    };
    return measure(comm, settings, bytes, fill, run, check);
}

Result alltoall(Communicator& comm, const Settings& settings, std::size_t bytes) {
    Payload out(bytes * comm.size(), settings.cuda);
    Payload in(bytes * comm.size(), settings.cuda);
    const auto fill = [&](long round) {
        for (int peer = 0; peer < comm.size(); ++peer) {
            fill_message(out.host().subspan(peer * bytes, bytes), comm.rank(), peer, round);
        }
        out.upload();
    };
    const auto run = [&](long count) {
        for (long done = 0; done < count; ++done) comm.alltoall(out.bytes(), in.bytes());
    };
    const auto check = [&](long round) {
        in.download();
        for (int peer = 0; peer < comm.size(); ++peer) {
            if (!is_message(in.host().subspan(peer * bytes, bytes), peer, comm.rank(), round)) return false;
        }
        return true;
    };
    return measure(comm, settings, bytes, fill, run, check);
}

}  // namespace rankrun::bench
