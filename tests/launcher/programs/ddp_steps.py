"""Trains a small model with DDP, and goes on from its checkpoint after a restart.

It prints a line for each step, and the weights at the end. The argument is the number of steps.
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def say(**facts):
    os.write(1, (json.dumps({"rank": rank, "pid": os.getpid(), **facts}) + "\n").encode())


dist.init_process_group("gloo")
rank, steps, first = dist.get_rank(), int(sys.argv[1]), 0
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
if Path("state").exists():
    first, weights, momenta = torch.load("state")
    model.load_state_dict(weights)
    optimizer.load_state_dict(momenta)
dist.barrier()

for step in range(first, steps):
    torch.manual_seed(1000 * step + rank)
    batch = torch.randn(4, 8)
    optimizer.zero_grad()
    (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()
    say(step=step, time=time.time(), size=dist.get_world_size())
    if rank == 0:
        torch.save((step + 1, model.state_dict(), optimizer.state_dict()), "state.new")
        os.replace("state.new", "state")
    time.sleep(0.05)
say(weights=[value.tolist() for value in model.parameters()])
dist.destroy_process_group()
