"""In the first attempt, rank 1 misses an allreduce: the argument is hang, leave or work.

The others give up after 3 s. With a second argument, rank 0 does the same in the second attempt.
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
absent = {"0": 1, "1": 0 if sys.argv[2:] else None}
if dist.get_rank() == absent.get(os.environ["RANKRUN_ATTEMPT"]):
    while sys.argv[1] == "work":
        torch.ones(500, 500) @ torch.ones(500, 500)
    sys.exit(load_shard() if sys.argv[1] == "hang" else 0)
dist.all_reduce(torch.ones(1), group=group)
