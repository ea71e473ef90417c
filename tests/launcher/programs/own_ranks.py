"""Starts three ranks without a launcher, through `lightning` or `spawn`. Rank 1 hangs."""

import os
import sys

import torch
import torch.distributed as dist


def load_shard():
    os.read(os.pipe()[0], 1)


def train():
    dist.barrier()
    print("up", flush=True)
    if dist.get_rank() == 1:
        load_shard()
    dist.barrier()


def spawned(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=3)
    train()


if __name__ == "__main__" and sys.argv[1] == "spawn":
    torch.multiprocessing.spawn(spawned, nprocs=3)
elif __name__ == "__main__":
    import lightning

    lightning.Fabric(accelerator="cpu", devices=3, strategy="ddp").launch()
    train()
