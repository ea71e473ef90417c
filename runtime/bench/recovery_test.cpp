// The recovery test: runs verified allreduces in a loop, and recovers whenever a rank fails.

#include <chrono>

#include "bench.hpp"
#include "payload.hpp"
#include "report.hpp"

namespace rankrun::bench {

bool recovery(Communicator& comm, const Settings& settings) {
    using Clock = std::chrono::steady_clock;
    const auto end = Clock::now() + std::chrono::duration<double>(settings.seconds.value_or(5));
    const std::size_t bytes = settings.bytes.value_or(64);
    // An extra element counts the ranks whose time is up, so that all ranks stop in the same round.
    Payload addends(bytes + sizeof(double), settings.cuda);
    Payload sums(bytes + sizeof(double), settings.cuda);
    const std::size_t count = bytes / sizeof(double);

    for (long round = 0;; ++round) {
        try {
            const Clock::time_point start = Clock::now();
            // With this seed, a sum that includes a message from another epoch or round fails the check.
            const long seed = round + 1009L * comm.epoch();
            fill_addends(addends.doubles().first(count), comm.launch_rank(), seed);
            addends.doubles()[count] = start >= end ? 1 : 0;
            addends.upload();
            comm.allreduce(addends.bytes(), sums.bytes(), NumberType::of<double>(), Reduce::sum);
            sums.download();

            const bool right = is_sum(sums.doubles().first(count), comm.members(), seed);
            if (!right || (round == 0 && comm.is_leader())) {
                const std::chrono::duration<double, std::micro> time = Clock::now() - start;
                print_epoch(comm, settings, {bytes, 1, time.count(), right});
            }
            if (!right) return false;
            // After a failure, only some ranks may have the sum. The result of agree() reaches all or none.
            if (sums.doubles()[count] > 0 && comm.agree(true)) return true;
        } catch (const Revoked&) {
            comm.recover();
            round = -1;
        }
    }
}

}  // namespace rankrun::bench
