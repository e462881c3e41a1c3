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
        # It finds its rank at first use, and Lightning saves and restores its position.
        self.loader = fl.Loader(make_dataset(), batch_size=15, workers=1)

    def train_dataloader(self):
        return self.loader

    def training_step(self, batch, index):
        inputs, targets = batch
        return cross_entropy(self.model(inputs), targets) * self.loader.loss_scale

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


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
