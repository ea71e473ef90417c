// Solves 4 x[i] - x[i-1] - x[i+1] = i by Jacobi's method, and continues when ranks die. To show that, the
// launch rank that is given as an argument kills itself at step 20.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include <rankrun/communicator.hpp>

using rankrun::Communicator;
using rankrun::Reduce;

constexpr int kRows = 1000;
constexpr int kSteps = 60;

struct State {  // every rank holds a full copy
    int step = 0;
    std::vector<double> x = std::vector<double>(kRows);
};

// Runs one step. The state changes only if the whole step succeeds.
static void advance(Communicator& comm, State& state) {
    const auto x = [&](int i) { return i >= 0 && i < kRows ? state.x[i] : 0.0; };
    std::vector<double> next(kRows);
    for (int i = comm.rank(); i < kRows; i += comm.size()) next[i] = (i + x(i - 1) + x(i + 1)) / 4;
    comm.allreduce(next, next, Reduce::sum);
    state = {state.step + 1, std::move(next)};
}

// Copies the state of the most advanced rank to all ranks. After a failure, the survivors may be one step
// apart, and a replacement rank has no state.
static void catch_up(Communicator& comm, State& state) {
    State best = state;
    best.step = comm.allreduce(state.step, Reduce::max);
    comm.broadcast(comm.allreduce(state.step == best.step ? comm.rank() : 0, Reduce::max), best.x);
    state = std::move(best);
}

int main(int argc, char** argv) {
    auto comm = Communicator::connect();
    const bool doomed = argc > 1 && std::atoi(argv[1]) == comm.launch_rank() && !comm.is_replacement();
    State state;
    for (bool done = false; !done;) {
        try {
            catch_up(comm, state);
            while (state.step < kSteps) {
                if (doomed && state.step == 20) std::raise(SIGKILL);
                advance(comm, state);
            }
            done = comm.agree(true);  // no rank leaves while another still needs it
        } catch (const rankrun::Revoked&) {
            comm.recover();
            if (comm.is_leader()) std::printf("going on with %d ranks\n", comm.size());
        }
    }
    if (comm.is_leader())
        std::printf("sum of x: %.6f\n", std::accumulate(state.x.begin(), state.x.end(), 0.0));
}
