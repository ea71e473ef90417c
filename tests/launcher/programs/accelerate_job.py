"""Prints the sum of all ranks' numbers, as accelerate sees them."""

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
total = accelerator.reduce(torch.tensor(accelerator.process_index + 1), "sum")
print(f"world {accelerator.num_processes}, sum {total.item()}")
accelerator.end_training()
