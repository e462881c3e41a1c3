"""Reaching the process that makes a rank's requests, and starting it when there is none.

obstore hangs in a process that was forked after using it, so only that process ever does. A rank
and its workers work out the same address for its socket, and whoever binds it starts the process.
"""

import contextlib
import errno
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from hashlib import blake2b
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError
from feedline.storage.remote import wire
from feedline.system.sockets import is_same_user

#: The libraries read these from their process's environment, so other values need another process.
_SETTINGS = (
    *("AWS_", "BOTO_", "GOOGLE_", "GCE_", "AZURE_", "IDENTITY_", "SSL_", "HOME"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
)
_ABSTRACT = sys.platform == "linux"


class _Pool:
    """One process's connections to one request process. Each serves one call at a time."""

    def __init__(self) -> None:
        self.environment = _environment().copy()
        worker, parent = multiprocessing.current_process(), multiprocessing.parent_process()
        self.rank = parent.pid if parent and worker.daemon else os.getpid()
        settings = sorted(x for x in os.environ.items() if x[0].upper().startswith(_SETTINGS))
        # The key is random, and both forked and spawned workers inherit it.
        secret = repr((bytes(worker.authkey), self.rank, settings)).encode()
        name = f"feedline-{blake2b(secret, digest_size=8).hexdigest()}"
        self.address = f"\0{name}" if _ABSTRACT else os.path.join(tempfile.gettempdir(), name, "s")
        self.idle: list[socket.socket] = []
        self.opened: set[socket.socket] = set()

    def connect(self) -> socket.socket:
        for _ in range(100):  # another process may be between binding and listening
            with _lock:
                connection = socket.socket(socket.AF_UNIX)
                self.opened.add(connection)
            connection.settimeout(None)  # whatever `setdefaulttimeout` says
            if not connection.connect_ex(self.address) and is_same_user(connection):
                return connection
            self.discard(connection)
            if not self._start():
                time.sleep(0.02)
        raise OSError(errno.EAGAIN, "feedline's request process cannot be reached")

    def discard(self, connection: socket.socket) -> None:
        self.opened.discard(connection)
        connection.close()

    def close_idle(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self.discard(self.idle.pop())

    def _start(self) -> bool:
        with _lock, socket.socket(socket.AF_UNIX) as listener:
            if not _ABSTRACT:
                _clear(Path(self.address))
            try:
                listener.bind(self.address)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                return False
            listener.listen(1024)  # so calls can wait while the process starts
            arguments = ["feedline.storage.remote.server", str(listener.fileno()), str(self.rank)]
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", *arguments],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a library's own messages may hold secrets
                pass_fds=[listener.fileno()],
                start_new_session=True,  # a run that Ctrl-C stops still finishes its step
            )
            _started[:] = [*(each for each in _started if each.poll() is None), process]
        return True


_pool: _Pool | None = None
_started: list[subprocess.Popen[bytes]] = []
_lock = threading.Lock()  # held over a fork too, so that no child has a socket unknown to it


def call(request: object) -> tuple[Any, bytes]:
    pool = _current_pool()
    for _ in range(2):  # the process may have ended since the last call
        try:
            connection = pool.idle.pop()
        except IndexError:
            connection = pool.connect()
        try:
            wire.send(connection, request)
            answer = wire.receive(connection)
        except BaseException as error:
            pool.discard(connection)  # the answer would go to the next call
            if not isinstance(error, ConnectionError):
                raise
            pool.close_idle()
        else:
            pool.idle.append(connection)
            return answer
    raise OSError(errno.ECONNABORTED, "feedline's request process ended")


def _current_pool() -> _Pool:
    global _pool
    if _pool and _pool.environment == _environment():
        return _pool
    if os.name != "posix":
        raise FeedlineError("URLs cannot be read on Windows; use WSL, or copy the data to a disk.")
    with _lock:
        pool = _Pool()
        if _pool and _pool.address == pool.address:
            _pool.environment = pool.environment
            return _pool
        if _pool:
            _pool.close_idle()
        _pool = pool
        return pool


def _environment() -> dict[bytes, bytes]:
    """Comparing this takes 2 µs, and going through `os.environ` takes 100."""
    return os.environ._data  # type: ignore[attr-defined]


def _clear(file: Path) -> None:
    """Make a private folder for a socket's file, without that of a process that was killed."""
    file.parent.mkdir(0o700, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(file)) == errno.ECONNREFUSED:
            file.unlink(missing_ok=True)


def _forget_parent() -> None:
    global _pool
    for connection in _pool.opened if _pool else ():
        connection.close()
    _pool = None
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_parent
    )
