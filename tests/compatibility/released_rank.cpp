// A program written against the headers of release a7fdea1. It must build as it is, so add to it only.
// Launch rank 1 dies once. Then the leader prints what the survivors made of each kind of call.
#include <array>
#include <csignal>
#include <cstdio>
#include <vector>

#include <rankrun/comm/capabilities.hpp>
#include <rankrun/communicator.hpp>
#include <rankrun/placement.hpp>

using namespace std::chrono_literals;
namespace placement = rankrun::placement;

static int planned_ranks() {
    const placement::Request request{2,
                                     "",
                                     std::nullopt,
                                     std::nullopt,
                                     1,
                                     std::nullopt,
                                     placement::Visibility::own,
                                     {false, true, true, false}};
    const placement::Host host(placement::Discovery::needed_for(request));
    const placement::Plan plan = placement::plan(host.machine(), request);
    placement::RankPlan (*const bind)(std::string_view, placement::BindTo) = placement::bind_to_gpu;
    try {
        bind("0,1", {});
    } catch (const placement::PlacementError&) {
        return placement::verify_binding("0,1").ok() ? 0 : static_cast<int>(plan.ranks.size());
    }
    return 0;
}

static int exchange(rankrun::Communicator& comm) {
    const int next = (comm.rank() + 1) % comm.size();
    std::array mine{comm.launch_rank()}, heard{-1};
    rankrun::Request receive = comm.irecv(rankrun::kAnySource, rankrun::kAnyTag, heard);
    comm.send(next, 5, mine);
    const rankrun::Status status = receive.wait(60s);

    std::vector<int> all(comm.size()), swapped(comm.size());
    comm.allgather(heard, all);
    comm.alltoall(all, swapped);
    comm.broadcast(0, mine);
    rankrun::RegisteredMemory window = comm.register_memory(all);
    window.get(next, 0, heard);
    comm.barrier();
    return comm.allreduce(status.tag + swapped[0] + mine[0] + heard[0], rankrun::Reduce::sum);
}

int main() {
    rankrun::bootstrap::Options meeting;
    meeting.timeout = 60s;
    auto comm =
        rankrun::Communicator::connect({60s, 10s, rankrun::Waiting::yield, false, std::nullopt, meeting});
    comm.after_recovery([](rankrun::Communicator& again) { again.expect_progress(60s); });
    while (true) {
        try {
            comm.barrier();
            if (comm.launch_rank() == 1 && comm.epoch() == 0) std::raise(SIGKILL);
            const int sum = exchange(comm);
            if (!comm.agree(!rankrun::build_info().version.empty())) return 1;
            if (comm.is_leader())
                std::printf("epoch %u: %d ranks, sum %d, plan of %d\n", comm.epoch(), comm.size(), sum,
                            planned_ranks());
            return 0;
        } catch (const rankrun::Revoked&) {
            comm.recover();
        }
    }
}
