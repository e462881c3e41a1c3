"""The loader under Hugging Face's Trainer. The same command resumes.

python examples/with_transformers.py runs/transformers
torchrun --nproc-per-node 2 examples/with_transformers.py runs/transformers
"""

import sys
from pathlib import Path

import torch
import transformers
from torch.nn.functional import cross_entropy
from torch.utils.data import StackDataset

import feedline as fl


def make_dataset():
    inputs = torch.randn(100, 8, generator=torch.Generator().manual_seed(0))
    return StackDataset(inputs=inputs, labels=inputs[:, :3].argmax(dim=1))


class Classifier(torch.nn.Linear):
    def forward(self, inputs, labels):
        return {"loss": cross_entropy(super().forward(inputs), labels)}


class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        # The batch size is for all ranks together, and each takes its own slice.
        return fl.Loader(self.train_dataset, batch_size=16, workers=1)


def train(out, steps=40):
    torch.manual_seed(0)
    model = Classifier(8, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    settings = transformers.TrainingArguments(
        out,
        use_cpu=True,
        max_steps=steps,
        save_steps=5,
        lr_scheduler_type="constant",
        max_grad_norm=0,
    )
    trainer = Trainer(model, settings, train_dataset=make_dataset(), optimizers=(optimizer, None))
    trainer.train(resume_from_checkpoint=any(out.glob("checkpoint-*")))
    return model


if __name__ == "__main__":
    train(Path(sys.argv[1]))
