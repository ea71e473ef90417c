"""Trains with DDP on one thread for ever. Rank 0 prints the time of day and its CPU time after each step."""

import time

import torch
import torch.distributed as dist

torch.set_num_threads(1)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
batch = torch.ones(512, 256)
while True:
    model(batch).sum().backward()
    if dist.get_rank() == 0:
        print(time.time(), time.thread_time(), flush=True)
