"""The examples, on two ranks and with a stop halfway, against one process that never stops."""

import runpy
import sys

import pytest
import torch

import feedline as fl
from tests.loader.toys import ROOT, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked")

EXAMPLES = ["plain_loop", "with_accelerate", "with_lightning"]
STOPS = [10, 35, 40]  # within an epoch of 7 steps, at the end of one, and the end

# The ranks are forked, so that the libraries are imported once.
RANKS = f"""
import importlib, multiprocessing, os, sys
from pathlib import Path
import torch, torch.distributed as dist
import feedline as fl

sys.path.insert(0, "{ROOT / "examples"}")
examples = [importlib.import_module(name) for name in {EXAMPLES}]
out, served, iterate = Path(sys.argv[1]), [], fl.Loader.__iter__

def noting(loader):
    for batch in iterate(loader):
        served.append(batch[0])
        yield batch

def rank(number):
    fl.Loader.__iter__ = noting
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


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("examples")
    python(
        "-c",
        RANKS,
        out,
        LOCAL_WORLD_SIZE="2",
        GLOO_SOCKET_IFNAME="lo",
        MASTER_ADDR="127.0.0.1",
        CUDA_VISIBLE_DEVICES="",
    )
    return out


@pytest.mark.parametrize("example", EXAMPLES)
def test_two_ranks_that_resume_see_every_sample_once_and_reach_the_same_weights(example, results):
    dataset = runpy.run_path(ROOT / "examples" / "plain_loop.py")["make_dataset"]()
    batches = list(map(fl.Loader(dataset, batch_size=15).batch, range(STOPS[-1])))
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()

    for rank, samples in enumerate([slice(0, 8), slice(8, 15)]):
        weight, served = torch.load(results / f"{example}-{rank}.pt")
        torch.testing.assert_close(served, [inputs[samples] for inputs, _ in batches])
        torch.testing.assert_close(weight, model.weight)
