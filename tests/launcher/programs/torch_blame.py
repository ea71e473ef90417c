"""Rank 1 raises an error while the others are in an allreduce. Arguments: slow, record."""

import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record


def main():
    dist.init_process_group("gloo")
    try:
        for step in range(1000):
            dist.all_reduce(torch.ones(1))
            if step == 5 and dist.get_rank() == 1:
                raise ValueError("bad batch")
    finally:
        first = dist.get_rank() == 1
        dist.destroy_process_group()
        if first and "slow" in sys.argv:
            time.sleep(1)  # the clean-up that lets its peers die first


(record(main) if "record" in sys.argv else main)()
