// Checked allreduces that go on through failures.

#include <chrono>

#include "bench.hpp"
#include "payload.hpp"
#include "report.hpp"

namespace rankrun::bench {

bool recovery(Communicator& comm, const Settings& settings) {
    using Clock = std::chrono::steady_clock;
    const auto end = Clock::now() + std::chrono::duration<double>(settings.seconds.value_or(5));
    const std::size_t bytes = settings.bytes.value_or(64);
    // One more element counts the ranks whose time is up, so that all stop at the same round.
    Payload addends(bytes + sizeof(double), settings.cuda);
    Payload sums(bytes + sizeof(double), settings.cuda);
    const std::size_t count = bytes / sizeof(double);

    for (long round = 0;; ++round) {
        try {
            const Clock::time_point start = Clock::now();
            // A sum that took in a message of another epoch, or of another round, comes out wrong.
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
            // A failure may keep the sum from some ranks; a verdict reaches all or none.
            if (sums.doubles()[count] > 0 && comm.agree(true)) return true;
        } catch (const Revoked&) {
            comm.recover();
            round = -1;
        }
    }
}

}  // namespace rankrun::bench
