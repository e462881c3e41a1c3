"""Running contenders in processes of their own, in interleaved rounds.

A contender and its workers are stopped while the others have their turn. So it takes no processor
time from them, and cannot fill a prefetch queue that would flatter its next turn. Each gets an
empty cache folder, so that feedline knows nothing from earlier runs.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.data import GENERATED
from benchmarks.timing import WORKERS, settle

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".venv-peers/bin/python"
FFCV = ROOT / ".venv-peers/ffcv/bin/python"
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
    python: Path = Path(sys.executable)
    environment: Mapping[str, str] = field(default_factory=ENVIRONMENT.copy)
    fills_cache: bool = False  # as it runs, so it is warmed up until its rate is steady
    #: With this, each turn is a new process, whose function returns rates by their names. Within a
    #: round, those that have the same name here share a cache folder.
    job: str | None = None


def is_installed(python: Path) -> bool:
    """Whether `make` has finished that environment."""
    return (python.parents[1] / "installed").exists()


def race(
    contenders: Mapping[str, Contender], rounds: int, seconds: float
) -> dict[str, list[float]]:
    """Each contender's samples per second in each round. All but jobs return feeds."""
    with contextlib.ExitStack() as stack:

        def start(contender: Contender) -> _Process:
            process = stack.enter_context(contextlib.closing(_Process(contender)))
            process.turn(0)
            return process

        feeds = {name: contender for name, contender in contenders.items() if not contender.job}
        with ThreadPoolExecutor(WORKERS) as pool:
            processes = dict(zip(feeds, pool.map(start, feeds.values()), strict=True))
        for name, process in processes.items():
            if contenders[name].fills_cache:
                settle(functools.partial(process.turn, 0.5))
        rates: dict[str, list[float]] = defaultdict(list)
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folders:
                for name, contender in contenders.items():
                    if contender.job:
                        turn = once(contender, Path(folders, contender.job))
                    else:
                        turn = {name: processes[name].turn(seconds)}
                    for row, rate in turn.items():
                        rates[row].append(rate)
        return dict(rates)


def once(contender: Contender, cache_folder: Path | None = None) -> Any:
    """What the contender's function returns, in a new process."""
    with contextlib.closing(_Process(contender, cache_folder)) as process:
        return process.reply()


def repeat(contenders: Mapping[str, Contender], rounds: int) -> dict[str, list[float]]:
    """What each contender's function returns in each round, in a new process every time."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds):
            for name, contender in contenders.items():
                results[name].append(once(contender, Path(folder)))
    return results


class _Process:
    def __init__(self, contender: Contender, cache_folder: Path | None = None) -> None:
        if not contender.python.exists():
            sys.exit(f"{contender.python} is missing; `make bench` installs the peers there.")
        self.function = f"benchmarks.{contender.function}"
        arguments = json.dumps(contender.arguments, default=str)
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.scratch = tempfile.TemporaryDirectory()
        cache = {"FEEDLINE_CACHE_DIR": str(cache_folder or self.scratch.name)}
        self.child = subprocess.Popen(
            [contender.python, "-m", "benchmarks.contender", self.function, arguments],
            cwd=ROOT,
            env={**os.environ, **contender.environment, **cache},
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

    def reply(self) -> Any:
        assert self.child.stdout
        if not (line := self.child.stdout.readline()):
            self.log.seek(0)
            sys.exit(f"{self.function} failed:\n{self.log.read()}")
        return json.loads(line)

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self.child.wait()
        self.log.close()
        self.scratch.cleanup()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)
