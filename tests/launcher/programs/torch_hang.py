"""Allreduces in a loop until the file "stop" exists, and checks every sum.

With the arguments MODE RANK, that rank never joins the third: MODE is block or spin. With once, it blocks
only in the first attempt, and the next one ends by itself.
"""

import os
import sys
import threading

import torch
import torch.distributed as dist


def load_shard():
    threading.Event().wait()


def converge():
    error = 1.0
    while error > 0:
        error = error / 2 + 1


def step(mode, number, values):
    if number == 2:
        print("at step 2", flush=True)
        if mode == "block" or (mode == "once" and os.environ["RANKRUN_ATTEMPT"] == "0"):
            load_shard()
        if mode == "spin":
            converge()
    dist.all_reduce(values)


def main():
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    mode = sys.argv[1] if sys.argv[2:] == [str(rank)] else ""
    for number in range(10**9):
        values = torch.tensor([rank + number, os.path.exists("stop") or (mode == "once" and number == 5)])
        step(mode, number, values)
        assert values[0] == size * (size - 1) // 2 + size * number
        if values[1]:
            break
    if rank == 0:
        print("all sums were right")


main()
