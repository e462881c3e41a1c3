"""Real processes, forked from a server that has imported torch, so that they start at once."""

import contextlib
import multiprocessing
import os
import socket
import sys

import psutil
import torch

from feedline.cli.main import main

PATIENCE = 240  # seconds
_PRELOADED = ["feedline.training.run", "torch._dynamo", "timm", "tests.training.parts", __name__]


class Process:
    """Calls `work(*arguments)`, with its output in `log`. Otherwise like a `Popen`."""

    def __init__(self, work, *arguments, log, environment=None, on_gpu=False):
        # CUDA does not survive a fork, and an import may have touched it.
        context = multiprocessing.get_context("spawn" if on_gpu else "forkserver")
        context.set_forkserver_preload(_PRELOADED)
        hidden = {} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""}
        environment = {**os.environ, **hidden, **(environment or {})}
        self._process = context.Process(target=_enter, args=(work, arguments, log, environment))
        self._process.start()
        self.pid, self.log, self.kill = self._process.pid, log, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join(PATIENCE)
        self.kill()
        return self.poll()


def command(*arguments):
    sys.argv = ["feedline", *map(str, arguments)]
    main()


def start_ranks(count, work, *arguments, logs, on_gpu=False):
    """As a launcher would."""
    shared = {"WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return [
        Process(
            work,
            *arguments,
            log=logs / f"rank{rank}.log",
            environment={**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)},
            on_gpu=on_gpu,
        )
        for rank in range(count)
    ]


def run_ranks(count, work, *arguments, **options):
    ranks = start_ranks(count, work, *arguments, **options)
    statuses = [rank.wait() for rank in ranks]
    assert statuses == [0] * count, "\n".join(rank.log.read_text() for rank in ranks)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def living(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _enter(work, arguments, log, environment):
    os.environ.update(environment)
    torch.set_num_threads(1)
    with open(log, "w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    work(*arguments)
