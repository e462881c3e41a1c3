"""The process that one contender runs in. It talks to `benchmarks.harness` in lines of JSON.

A function that returns a feed is timed once for each number of seconds read from the input.
Any other function's result is sent as it is.
"""

import json
import os
import pkgutil
import sys
import threading
from collections.abc import Iterator

from benchmarks.timing import rate


def main(function: str, arguments: str) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what libraries print goes to the log
    threading.excepthook = _give_up
    result = pkgutil.resolve_name(function)(**json.loads(arguments))
    if isinstance(result, Iterator):
        for seconds in sys.stdin:
            print(rate(result, float(seconds)), file=replies)
    else:
        print(json.dumps(result), file=replies)


def _give_up(failure: threading.ExceptHookArgs) -> None:
    """A loader whose thread has failed may wait for it for ever."""
    threading.__excepthook__(failure)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
