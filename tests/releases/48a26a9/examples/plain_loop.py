"""The loader in a loop of one's own. Stop it at any time; the same command resumes.

python examples/plain_loop.py runs/plain
torchrun --nproc-per-node 2 examples/plain_loop.py runs/plain
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import TensorDataset

import feedline as fl


def make_dataset():
    inputs = torch.randn(100, 8, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, inputs[:, :3].argmax(dim=1))


def train(out, steps=40):
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    loader = fl.Loader(make_dataset(), batch_size=15, workers=1)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    out.mkdir(parents=True, exist_ok=True)
    if (out / "last.pt").exists():
        for name, state in torch.load(out / "last.pt").items():
            parts[name].load_state_dict(state)

    network = DistributedDataParallel(model) if dist.is_initialized() else model
    while loader.step < steps:
        for inputs, targets in loader:
            # Two ranks get 8 and 7 of the 15 samples. The scale gives each sample the same weight.
            loss = cross_entropy(network(inputs), targets) * loader.loss_scale
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if loader.step % 5 == 0 and (not dist.is_initialized() or dist.get_rank() == 0):
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()}, out / "new.pt"
                )
                (out / "new.pt").replace(out / "last.pt")
                print(f"step {loader.step}: loss {loss.item():.3f}")
            if loader.step == steps:
                break
    loader.close()
    return model


if __name__ == "__main__":
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    train(Path(sys.argv[1]))
    if dist.is_initialized():
        dist.destroy_process_group()
