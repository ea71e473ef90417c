"""A torch.distributed script that knows nothing of rankrun. Rank 0 prints the sum of everyone's rank + 1."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
if dist.get_rank() == 0:
    print(f"size {dist.get_world_size()} sum {total.item()}")
dist.barrier()
