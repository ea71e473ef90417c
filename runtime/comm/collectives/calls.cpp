// The Communicator's collective methods. Each checks its arguments, stages device memory and runs the
// algorithm.

#include <fmt/core.h>
#include <functional>

#include "collectives/collective.hpp"
#include "collectives/reduction.hpp"
#include "communicator_state.hpp"

namespace rankrun {
namespace {

using StageWhen = comm::Staged::When;

void run_collective(auto& state, TimeLimit limit, const char* name, const auto& algorithm) {
    comm::Session& session = state.live_session();
    try {
        comm::Collective call(session, state.gpu.get(), state.scratch, state.deadline(limit, name));
        algorithm(call, state.gpu.get());
    } catch (...) {
        // The other ranks are partway through the collective, so the session cannot continue.
        session.abandon("a collective failed");
        throw;
    }
}

bool overlap(ConstBuffer a, ConstBuffer b) {
    const std::less<const std::byte*> before;
    return before(a.data(), b.data() + b.size()) && before(b.data(), a.data() + a.size());
}

}  // namespace

void Communicator::barrier(TimeLimit limit) {
    run_collective(state(), limit, "barrier",
                   [](comm::Collective& call, comm::Gpu*) { comm::barrier(call); });
}

void Communicator::broadcast(int root, Buffer data, TimeLimit limit) {
    state().session->check_rank(root);
    run_collective(state(), limit, "broadcast", [&](comm::Collective& call, comm::Gpu* gpu) {
        const comm::Staged staged(gpu, data, StageWhen::ucx_needs_it);
        if (call.rank() == root) staged.load();
        comm::broadcast(call, root, staged.bytes());
        if (call.rank() != root) staged.store();
    });
}

void Communicator::allgather(ConstBuffer mine, Buffer all, TimeLimit limit) {
    if (all.size() != mine.size() * size()) {
        throw InvalidArgument(
            fmt::format("allgather of {} bytes from each of {} ranks needs {} bytes, not {}", mine.size(),
                        size(), mine.size() * size(), all.size()));
    }
    if (overlap(mine, all) && mine.data() != all.data() + rank() * mine.size()) {
        throw InvalidArgument("allgather's input may overlap its output only as this rank's own block");
    }
    run_collective(state(), limit, "allgather", [&](comm::Collective& call, comm::Gpu* gpu) {
        const bool small = comm::allgather_is_small(call.size(), mine.size());
        const comm::Staged staged(gpu, all, small ? StageWhen::on_device : StageWhen::ucx_needs_it);
        comm::allgather(call, mine, staged.bytes());
        staged.store();
    });
}

void Communicator::alltoall(ConstBuffer out, Buffer in, TimeLimit limit) {
    if (out.size() != in.size() || out.size() % size() != 0) {
        throw InvalidArgument(
            fmt::format("alltoall needs two buffers of {} equal blocks, not of {} and {} bytes", size(),
                        out.size(), in.size()));
    }
    if (overlap(out, in)) throw InvalidArgument("alltoall's buffers must not overlap");
    run_collective(state(), limit, "alltoall", [&](comm::Collective& call, comm::Gpu* gpu) {
        const bool small = comm::alltoall_is_small(call.size(), out.size() / call.size());
        const StageWhen when = small ? StageWhen::on_device : StageWhen::ucx_needs_it;
        const comm::Staged staged_out(gpu, out, when);
        const comm::Staged staged_in(gpu, in, when);
        comm::alltoall(call, staged_out.load(), staged_in.bytes());
        staged_in.store();
    });
}

void Communicator::allreduce(ConstBuffer values, Buffer results, NumberType type, Reduce op,
                             TimeLimit limit) {
    const comm::Reduction reduce = comm::find_reduction(type, op);
    if (values.size() != results.size() || (values.size() & (type.size - 1)) != 0) {
        throw InvalidArgument(
            fmt::format("allreduce needs as many results as values, each of {} bytes, not "
                        "buffers of {} and {} bytes",
                        type.size, values.size(), results.size()));
    }
    if (values.data() != results.data() && overlap(values, results)) {
        throw InvalidArgument("allreduce's buffers must be the same, or not overlap");
    }
    run_collective(state(), limit, "allreduce", [&](comm::Collective& call, comm::Gpu* gpu) {
        const comm::Staged staged_values(gpu, values, StageWhen::on_device);
        const comm::Staged staged_results(gpu, results, StageWhen::on_device);
        comm::allreduce(call, staged_values.load(), staged_results.bytes(), type.size, reduce);
        staged_results.store();
    });
}

}  // namespace rankrun
