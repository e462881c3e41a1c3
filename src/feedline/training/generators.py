"""Keeping the global random generators from making a run depend on its history."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch


def seed_step(key: int, device: torch.device) -> None:
    """Make dropout a function of the step, so that no generator's state needs saving."""
    torch.default_generator.manual_seed(key)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(key)
    elif device.type == "mps":
        torch.mps.manual_seed(key)


@contextlib.contextmanager
def forked_generators(device: torch.device) -> Iterator[None]:
    """Python's, NumPy's and torch's generators are afterwards as they were before."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    devices = [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(devices, device_type=device.type):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
