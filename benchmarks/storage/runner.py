"""A contender's process, which calls functions for as long as its input is open.

Each call closes its loader, so a contender is idle while the others have their turn.
"""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


class Runner:
    def __init__(self, python: Path | str, environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._child = subprocess.Popen(
            [python, "-m", __name__],
            cwd=ROOT,
            env=os.environ | dict(environment),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def __call__(self, function: str, **arguments: Any) -> Any:
        """`function` is "module:name", under `benchmarks.storage`."""
        assert self._child.stdout
        print(json.dumps([function, arguments], default=str), file=self._child.stdin, flush=True)
        if not (line := self._child.stdout.readline()):
            self._log.seek(0)
            sys.exit(f"{function} failed:\n{self._log.read()}")
        return json.loads(line)

    def close(self) -> None:
        try:
            self._child.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            self._child.kill()
        self._log.close()


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what libraries print goes to the log
    for line in sys.stdin:
        function, arguments = json.loads(line)
        result = pkgutil.resolve_name(f"benchmarks.storage.{function}")(**arguments)
        print(json.dumps(result), file=replies)


if __name__ == "__main__":
    main()
