"""Trains a small model with DDP until the file "stop" exists. With the arguments FAULT RANK, that rank goes
wrong at step 3. Sleeping stands in for a GPU's work, so that a few cores suffice.

Faults: read, spin, gil, worker, thread, stop, mismatch, exit and slow. These are no faults: none; uneven,
where the rank evaluates for 3 s now and then; and saving, where it writes checkpoints for 8 s at a time.
"""

import ctypes
import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist

STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0.2"))


def read_shard():
    os.read(os.pipe()[0], 1)


def converge():
    error = 1.0
    while error > 0:
        error = error / 2 + 1


def hold_gil():
    ctypes.PyDLL(None).sleep(10**6)


def log_regularly():
    while True:
        print("alive", file=sys.stderr, flush=True)
        time.sleep(2)


def evaluate():
    end = time.monotonic() + 3
    while time.monotonic() < end:
        pass


def save():
    with open(os.devnull, "wb") as file:
        for _ in range(80):
            file.write(bytes(1 << 20))
            time.sleep(0.1)


class Shards(torch.utils.data.Dataset):
    def __init__(self, fault):
        self.fault = fault

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if self.fault == "worker" and index == 4:
            read_shard()
        return torch.ones(4)


def go_wrong(fault):
    if fault == "read":
        read_shard()
    if fault == "spin":
        converge()
    if fault == "gil":
        threading.Thread(target=hold_gil, name="tokenizer").start()
    if fault == "thread":
        prefetch = threading.Thread(target=read_shard, name="prefetch")
        prefetch.start()
        prefetch.join()
    if fault == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)
    if fault == "mismatch":
        dist.broadcast(torch.ones(1), (dist.get_rank() + 1) % dist.get_world_size())


def main():
    for name, slurms in ("RANK", "SLURM_PROCID"), ("WORLD_SIZE", "SLURM_NTASKS"):
        os.environ.setdefault(name, os.environ.get(slurms, ""))
    fault = sys.argv[1] if sys.argv[2:] == [os.environ["RANK"]] else "none"
    if sys.argv[1] == "exit":
        print("at step 3", flush=True)
    if fault == "exit":
        return
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    threading.Thread(target=log_regularly, daemon=True).start()
    workers = 2 if sys.argv[1] == "worker" else 0
    for step, batch in enumerate(torch.utils.data.DataLoader(Shards(fault), num_workers=workers)):
        if step == 3:
            print("at step 3", flush=True)
            go_wrong(fault)
        if step % 20 == 5 and fault in ("uneven", "saving"):
            (evaluate if fault == "uneven" else save)()
        time.sleep(STEP_SECONDS * (1.2 if fault == "slow" else 1))
        model(batch).sum().backward()
        ends = torch.tensor([os.path.exists("stop")], dtype=torch.int32)
        dist.all_reduce(ends)
        if ends:
            break
    dist.destroy_process_group()
    print("done")


if __name__ == "__main__":
    main()
