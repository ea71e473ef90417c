"""Trains with DDP, and resumes from its checkpoint. Rank 0 ends by printing the world size and the weights.

After each named step it prints "paused" and waits for the file go-STEP. It fails on the host in $BAD.
"""

import hashlib
import os
import socket
import sys
import time

import torch
import torch.distributed as dist

torch.manual_seed(0)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 2))
first = 0
if os.path.exists("checkpoint"):
    first, weights = torch.load("checkpoint")
    model.load_state_dict(weights)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(first, 12):
    if socket.gethostname() == os.environ.get("BAD"):
        sys.exit("a bad node")
    batch = torch.randn(4, 8, generator=torch.Generator().manual_seed(step * 100 + dist.get_rank()))
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    if dist.get_rank() == 0 and step % 3 == 2:
        torch.save((step + 1, model.state_dict()), "draft")
        os.replace("draft", "checkpoint")
    if str(step) in sys.argv[1:] and not os.path.exists(f"go-{step}"):
        sys.stdout.write("paused\n")
        while not os.path.exists(f"go-{step}"):
            time.sleep(0.01)
dist.barrier()
if dist.get_rank() == 0:
    numbers = repr([each.tolist() for each in model.parameters()])
    print("trained", dist.get_world_size(), hashlib.sha256(numbers.encode()).hexdigest())
