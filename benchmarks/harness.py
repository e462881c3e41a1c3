"""Running contenders in processes of their own, in interleaved rounds.

A contender and its workers are stopped while the others have their turn. So it takes no processor
time from them, and cannot fill a prefetch queue that would flatter its next turn.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.data import GENERATED
from benchmarks.timing import WORKERS, settle

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".venv-peers/bin/python"
ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "YOLO_OFFLINE": "1",
    "YOLO_CONFIG_DIR": str(GENERATED),
}


@dataclass(frozen=True)
class Contender:
    function: str  # "module:name", under `benchmarks`
    arguments: dict[str, Any]
    peer_environment: bool = False
    fills_cache: bool = False  # as it runs, so it is warmed up until its rate is steady


def race(
    contenders: Mapping[str, Contender], rounds: int, seconds: float
) -> dict[str, list[float]]:
    """Each contender's samples per second in each round. Their functions return feeds."""
    with contextlib.ExitStack() as stack:

        def start(contender: Contender) -> _Process:
            process = stack.enter_context(contextlib.closing(_Process(contender)))
            process.turn(0)
            return process

        with ThreadPoolExecutor(WORKERS) as pool:
            processes = dict(zip(contenders, pool.map(start, contenders.values()), strict=True))
        for name, process in processes.items():
            if contenders[name].fills_cache:
                settle(functools.partial(process.turn, 0.5))
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, process in processes.items():
                rates[name].append(process.turn(seconds))
        return rates


def repeat(contenders: Mapping[str, Contender], rounds: int) -> dict[str, list[float]]:
    """What each contender's function returns in each round, in a fresh process every time."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            with contextlib.closing(_Process(contender)) as process:
                results[name].append(process.reply())
    return results


class _Process:
    def __init__(self, contender: Contender) -> None:
        python = PEERS if contender.peer_environment else Path(sys.executable)
        if not python.exists():
            sys.exit(f"{python} is missing; `make bench` installs the peers there.")
        self.function = f"benchmarks.{contender.function}"
        arguments = json.dumps(contender.arguments, default=str)
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.child = subprocess.Popen(
            [python, "-m", "benchmarks.contender", self.function, arguments],
            cwd=ROOT,
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            process_group=0,
        )

    def turn(self, seconds: float) -> float:
        self._signal(signal.SIGCONT)
        print(seconds, file=self.child.stdin, flush=True)
        rate = self.reply()
        self._signal(signal.SIGSTOP)
        return rate

    def reply(self) -> float:
        assert self.child.stdout
        if not (line := self.child.stdout.readline()):
            self.log.seek(0)
            sys.exit(f"{self.function} failed:\n{self.log.read()}")
        return float(line)

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self.child.wait()
        self.log.close()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)
