"""The loader under Lightning, on two processes. The same command resumes.

python examples/with_lightning.py runs/lightning
"""

import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset

import feedline as fl


def make_dataset():
    inputs = torch.randn(100, 8, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, inputs[:, :3].argmax(dim=1))


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = torch.nn.Linear(8, 3)
        # It reads its rank at first use, and Lightning adds no sampler to what is no DataLoader.
        self.loader = fl.Loader(make_dataset(), batch_size=15, workers=1)

    def train_dataloader(self):
        return self.loader

    def training_step(self, batch, index):
        inputs, targets = batch
        return cross_entropy(self.model(inputs), targets) * self.loader.loss_scale

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)

    # Lightning restores a loader by itself only from some checkpoints. These two cover them all.
    def on_save_checkpoint(self, checkpoint):
        checkpoint["loader"] = self.loader.state_dict()

    def on_load_checkpoint(self, checkpoint):
        self.loader.load_state_dict(checkpoint["loader"])


def train(out, steps=40):
    torch.manual_seed(0)
    classifier = Classifier()
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_steps=steps,
        logger=False,
        callbacks=ModelCheckpoint(out, "last", every_n_train_steps=5, enable_version_counter=False),
    )
    last = out / "last.ckpt"
    with classifier.loader:
        trainer.fit(classifier, ckpt_path=last if last.exists() else None)
    return classifier.model


if __name__ == "__main__":
    train(Path(sys.argv[1]))
