"""Datasets that show what the workers do, and ways to look at the processes afterwards."""

import ctypes
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import torch

import feedline as fl

ROOT = Path(__file__).parents[2]


class Noisy:
    """Items large enough for shared memory, drawn from every generator that feedline seeds."""

    def __init__(self, length=40):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        numbers = [random.random(), np.random.rand(), torch.rand(1).item(), fl.sample_seed()]  # noqa: NPY002
        return {
            "index": index,
            "image": torch.full((3, 64, 64), index + numbers[0]),
            "numbers": torch.tensor(numbers, dtype=torch.float64),
            "pid": os.getpid(),
        }


class Mapped:
    def __init__(self, function, length=16):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


class Troubled(Noisy):
    """Calls `trouble` at item 7; only once, if there is a `once` file to remember it by."""

    def __init__(self, trouble, once=None):
        super().__init__()
        self.trouble, self.once = trouble, once

    def __getitem__(self, index):
        if index == 7 and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            self.trouble()
        return super().__getitem__(index)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def hang_with_the_interpreter_lock():
    ctypes.PyDLL(None).sleep(600)


def same(batch, other):
    return all(torch.equal(batch[key], other[key]) for key in ("index", "image", "numbers"))


def pids(batches):
    return {pid for batch in batches for pid in batch["pid"].tolist()}


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def python(*arguments, prefix=(), **environment):
    """The output of a fresh interpreter that can import `tests`."""
    done = subprocess.run(
        [*prefix, sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
