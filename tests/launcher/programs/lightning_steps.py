"""Like ddp_steps.py, with Lightning. Each epoch is one step."""

import json
import os
import sys
import time
from pathlib import Path

import lightning
import torch


def say(**facts):
    os.write(1, (json.dumps({"rank": int(os.environ["RANK"]), "pid": os.getpid(), **facts}) + "\n").encode())


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, _):
        torch.manual_seed(1000 * self.global_step + self.global_rank)
        batch = torch.randn(4, 8)
        return (self.layer(batch) - batch.sum(1, keepdim=True)).square().mean()

    def on_train_epoch_end(self):
        say(step=self.global_step)
        self.trainer.save_checkpoint("state.new")
        if self.global_rank == 0:
            os.replace("state.new", "state")
        time.sleep(0.05)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


steps = int(sys.argv[1])
torch.manual_seed(0)
model = Model()
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=int(os.environ["WORLD_SIZE"]),
    max_epochs=steps,
    logger=False,
    enable_progress_bar=False,
    enable_checkpointing=False,
    enable_model_summary=False,
)
trainer.fit(
    model, torch.utils.data.DataLoader(range(2)), ckpt_path="state" if Path("state").exists() else None
)
say(weights=[value.tolist() for value in model.parameters()])
