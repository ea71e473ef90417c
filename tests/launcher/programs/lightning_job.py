"""Trains with Lightning's default Trainer, and prints each rank's world size and weight.

The argument is the number of steps. In the third, the ranks wait for a signal.
There is no GPU, so the accelerator is the CPU's, but counts its devices as the CUDA one does.
"""

import json
import os
import sys
import time

import lightning
import torch
from lightning.pytorch.accelerators import CPUAccelerator


class CountsVisibleGpus(CPUAccelerator):
    @staticmethod
    def auto_device_count():
        return len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch):
        # Lightning's handler of USR1 runs a barrier, which deadlocks if another rank is in an allreduce.
        if self.global_step == 2:
            print("waiting", file=sys.stderr, flush=True)
            while True:
                time.sleep(0.05)
        return self.weight.sum() * (int(os.environ["SLURM_PROCID"]) + 1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1)


model = Model()
trainer = lightning.Trainer(
    accelerator=CountsVisibleGpus(),
    num_nodes=int(os.environ["SLURM_NNODES"]),
    max_steps=int(sys.argv[1]),
    max_epochs=-1,
    logger=False,
    enable_progress_bar=False,
    enable_checkpointing=False,
)
trainer.fit(model, torch.utils.data.DataLoader(range(8)))
print(json.dumps({"world": trainer.world_size, "weight": model.weight.item()}))
