"""The loader under Hugging Face Accelerate. The same command resumes.

torchrun --nproc-per-node 2 examples/with_accelerate.py runs/accelerate
"""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset

import feedline as fl


def make_dataset():
    inputs = torch.randn(100, 8, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, inputs[:, :3].argmax(dim=1))


def train(out, steps=40):
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model, optimizer = accelerator.prepare(model, optimizer)

    # The loader takes its rank's slice by itself, so it is registered and not prepared.
    loader = fl.Loader(make_dataset(), batch_size=15, workers=1, device=accelerator.device)
    accelerator.register_for_checkpointing(loader)
    if out.exists():
        accelerator.load_state(out)

    while loader.step < steps:
        for inputs, targets in loader:
            loss = cross_entropy(model(inputs), targets) * loader.loss_scale
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            if loader.step % 5 == 0:
                accelerator.save_state(out)
                accelerator.print(f"step {loader.step}: loss {loss.item():.3f}")
            if loader.step == steps:
                break
    loader.close()
    return accelerator.unwrap_model(model)


if __name__ == "__main__":
    train(Path(sys.argv[1]))
    Accelerator().end_training()
