"""The process that makes a rank's requests: `python -m feedline.storage.remote.server SOCKET PID`.

It never forks, and ends with the process PID, or when nobody has been connected for a while.
"""

import contextlib
import os
import resource
import shutil
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from feedline.errors import FeedlineError, first_line
from feedline.storage.remote import wire
from feedline.system.signals import ignore_stop_signals
from feedline.system.sockets import is_same_user

UNUSED = 10.0  # seconds
Answer = Callable[..., tuple[Any, Any]]

_connections: set[socket.socket] = set()


def main(descriptor: int, rank: int) -> None:
    ignore_stop_signals()  # a scheduler sends them to every process, and the run has yet to save
    with contextlib.suppress(ValueError, OSError):  # a request in flight takes two descriptors
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        wanted = 10240 if most == resource.RLIM_INFINITY else most  # macOS allows no more
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
    # obstore would start a thread for each core, and a machine has one of these for each rank.
    os.environ.setdefault("TOKIO_WORKER_THREADS", str(min(4, os.cpu_count() or 1)))
    listener = socket.socket(fileno=descriptor)
    listener.setblocking(True)
    threading.Thread(target=_accept, args=(listener, _load()), daemon=True).start()
    with contextlib.suppress(psutil.Error):
        _wait_while_needed(psutil.Process(rank))
    if isinstance(file := listener.getsockname(), str):
        shutil.rmtree(Path(file).parent, ignore_errors=True)
    os._exit(0)  # without waiting for requests in flight


def _load() -> Answer:
    try:
        from feedline.storage.remote.operations import answer
    except ImportError as error:
        cause = first_line(error)
        cure = "install it with: pip install 'feedline[cloud]'"
        return lambda _, url, *rest: (FeedlineError(f"{url} needs obstore ({cause}); {cure}"), b"")
    return answer


def _wait_while_needed(rank: psutil.Process) -> None:
    used = time.monotonic()
    while rank.is_running() and rank.status() != psutil.STATUS_ZOMBIE:
        used = time.monotonic() if _connections else used
        if time.monotonic() - used > UNUSED:
            return
        time.sleep(0.5)


def _accept(listener: socket.socket, answer: Answer) -> None:
    while True:
        try:
            connection = listener.accept()[0]
            threading.Thread(target=_serve, args=(connection, answer), daemon=True).start()
        except (OSError, RuntimeError):  # out of descriptors or threads, until some are closed
            time.sleep(0.05)


def _serve(connection: socket.socket, answer: Answer) -> None:
    _connections.add(connection)
    try:
        with connection, contextlib.suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            allowed = is_same_user(connection)
            while allowed:
                wire.send(connection, *answer(*wire.receive(connection)[0]))
    finally:
        _connections.discard(connection)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
