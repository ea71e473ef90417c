"""In the first attempt, rank 1 misses an allreduce: the argument is hang, leave or work.

The others give up after 3 s.
"""

import datetime
import os
import sys

import torch
import torch.distributed as dist


def load_shard():
    os.read(os.pipe()[0], 1)


dist.init_process_group("gloo")
dist.barrier()
group = dist.new_group(timeout=datetime.timedelta(seconds=3))
dist.barrier()
if dist.get_rank() == 1 and os.environ["RANKRUN_ATTEMPT"] == "0":
    while sys.argv[1] == "work":
        torch.ones(500, 500) @ torch.ones(500, 500)
    sys.exit(load_shard() if sys.argv[1] == "hang" else 0)
dist.all_reduce(torch.ones(1), group=group)
