"""Example scripts on two ranks, with stops on the way, against one process that never stops."""

import re
import sys

import pytest
import torch
from torch.utils.data import TensorDataset

import feedline as fl
from tests.loader.toys import python

STOPS = [10, 35, 40]  # within an epoch of 7 steps, at the end of one, and the end
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked")

# The ranks are forked, so that the libraries are imported once.
RANKS = f"""
import importlib, multiprocessing, os, sys
from pathlib import Path
import torch, torch.distributed as dist
import feedline as fl

out, *scripts = map(Path, sys.argv[1:])
sys.path.insert(0, str(scripts[0].parent))
examples = [importlib.import_module(script.stem) for script in scripts]
served, iterate = [], fl.Loader.__iter__

def noting(batches):
    for batch in batches:
        served.append(batch["inputs" if isinstance(batch, dict) else 0])
        yield batch

def rank(number):
    fl.Loader.__iter__ = lambda loader: noting(iterate(loader))
    os.environ.update(RANK=str(number), LOCAL_RANK=str(number), WORLD_SIZE="2")
    dist.init_process_group("gloo", f"file://{{out}}/meeting", rank=number, world_size=2)
    for example in examples:
        served.clear()
        for steps in {STOPS}:
            model = example.train(out / example.__name__, steps)
            dist.barrier()
        torch.save((model.weight, served), out / f"{{example.__name__}}-{{number}}.pt")

ranks = [multiprocessing.get_context("fork").Process(target=rank, args=(n,)) for n in range(2)]
[process.start() for process in ranks], [process.join() for process in ranks]
sys.exit(any(process.exitcode for process in ranks))
"""


def training_scripts(root):
    scripts = sorted(root.glob("examples/*.py"))
    return [script for script in scripts if "def train(out, steps" in script.read_text("utf-8")]


def run_on_two_ranks(scripts, out):
    python(
        "-c",
        RANKS,
        out,
        *scripts,
        LOCAL_WORLD_SIZE="2",
        GLOO_SOCKET_IFNAME="lo",
        MASTER_ADDR="127.0.0.1",
        CUDA_VISIBLE_DEVICES="",
        HF_HUB_OFFLINE="1",
    )


def assert_as_if_undisturbed(script, out):
    """Every script trains the same linear model on the same points."""
    size = int(re.search(r"batch_size=(\d+)", script.read_text("utf-8"))[1])
    points = torch.randn(100, 8, generator=torch.Generator().manual_seed(0))
    loader = fl.Loader(TensorDataset(points, points[:, :3].argmax(dim=1)), batch_size=size)
    batches = list(map(loader.batch, range(STOPS[-1])))
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()

    for rank in range(2):
        weight, served = torch.load(out / f"{script.stem}-{rank}.pt")
        torch.testing.assert_close(served, [inputs.tensor_split(2)[rank] for inputs, _ in batches])
        torch.testing.assert_close(weight, model.weight)
