"""A tiny model under either of Lightning's names: on two ranks with both kinds of file, or on one with none."""

import importlib
import sys

import torch

lightning = importlib.import_module(sys.argv[1])
RANKS = int(sys.argv[2])


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, _):
        self.log("train_loss", self.global_step + 100.0 * self.global_rank)
        return self.layer(batch).square().mean()

    def validation_step(self, batch, _):
        self.log("val_loss", self.current_epoch + 0.5 + 100 * self.global_rank)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.25)


loggers = [lightning.loggers.TensorBoardLogger("board"), lightning.loggers.CSVLogger("table")]
batches = torch.utils.data.DataLoader(torch.ones(2 * RANKS, 4))
lightning.Trainer(
    accelerator="cpu",
    devices=RANKS,
    max_epochs=2,
    log_every_n_steps=1,
    logger=RANKS > 1 and loggers,
    callbacks=[lightning.callbacks.LearningRateMonitor("step")] * (RANKS > 1),
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(Line(), batches, batches)
