"""A NumPy version of solver.cpp. The launch rank that is given as an argument kills itself at step 20."""

import os
import signal
import sys

import numpy as np
import rankrun
from numpy.typing import NDArray

ROWS, STEPS = 1000, 60
State = NDArray[np.float64]  # the step number, followed by x; every rank holds a full copy


def advance(comm: rankrun.Communicator, state: State) -> State:
    x = np.pad(state[1:], 1)
    mine = np.arange(comm.rank, ROWS, comm.size)
    new = np.zeros(ROWS)
    new[mine] = (mine + x[mine] + x[mine + 2]) / 4
    comm.allreduce(new)
    return np.append(state[0] + 1, new)


def catch_up(comm: rankrun.Communicator, state: State) -> State:
    """Returns the most advanced rank's state. Survivors may be a step apart, and a replacement has none."""
    steps, best = np.empty(comm.size), state.copy()
    comm.allgather(state[:1], steps)
    comm.broadcast(best, root=int(steps.argmax()))
    return best


with rankrun.connect() as comm:
    doomed = sys.argv[1:] == [str(comm.launch_rank)] and not comm.is_replacement
    state, done = np.zeros(1 + ROWS), False
    while not done:
        try:
            state = catch_up(comm, state)
            while state[0] < STEPS:
                if doomed and state[0] == 20:
                    os.kill(os.getpid(), signal.SIGKILL)
                state = advance(comm, state)
            done = comm.agree()  # no rank leaves while another still needs it
        except rankrun.Revoked:
            comm.recover()
            if comm.rank == 0:
                print(f"going on with {comm.size} ranks")
    if comm.rank == 0:
        print(f"sum of x: {state[1:].sum():.6f}")
