#include "shutdown.hpp"

#include "transfer.hpp"
#include "ucx/log.hpp"

namespace rankrun::comm {

void flush_before_closing(Session& session, Deadline deadline) {
    session.check();
    const MutedUcxLog muted;  // peers are closing too, so UCX errors are expected
    Links& links = session.links();
    const ucp_request_param_t plain{};
    Transfer flush(session);
    flush.adopt(ucp_worker_flush_nbx(session.worker(), &plain), kNoPeer);

    // Check regularly for dead peers. A dead peer's full queue would block the flush forever.
    constexpr std::chrono::milliseconds kCheckEvery{20};
    Clock::time_point next_check = Clock::now() + kCheckEvery;
    for (Waiter waiter(session, deadline, kNoPeer); !flush.is_over() || session.has_sends_under_way();) {
        waiter.turn();
        if (Clock::now() < next_check) continue;
        next_check = Clock::now() + kCheckEvery;
        for (int peer = 0; peer < session.roster().size(); ++peer) {
            if (links[peer].endpoint == nullptr) continue;
            links.consult_beacon(peer);
            if (links[peer].state == LinkState::failed || session.has_finished(peer)) links.sever(peer);
        }
    }
}

}  // namespace rankrun::comm
