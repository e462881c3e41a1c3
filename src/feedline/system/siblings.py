"""Giving the ranks of one machine the same block of memory, without a collective call.

A loader may exist on some ranks only, so ranks cannot wait for each other. The first to ask binds
a Linux abstract socket, which vanishes with it, and hands its block to those who come later.
"""

import contextlib
import os
import socket
import sys
import threading
import time
import weakref
from hashlib import blake2b

from feedline.system import memory
from feedline.system.memory import SharedBlock
from feedline.system.ranks import job_name
from feedline.system.sockets import is_same_user

_SERVERS: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def machine_block(name: str, size: int) -> SharedBlock:
    """This job's block called `name`. Its size is the one that the first rank asked for."""
    job = job_name()
    if job is None or not memory.ANONYMOUS:
        return SharedBlock(size)
    digest = blake2b(f"{os.getuid()} {job} {name}".encode(), digest_size=8).hexdigest()
    address = f"\0feedline-{digest}"
    for _ in range(5):  # the owner may be between binding and listening, or just leaving
        with contextlib.suppress(OSError):
            return _own(address, size)
        with contextlib.suppress(OSError, ValueError):
            return _join(address)
        time.sleep(0.02)
    return SharedBlock(size)


def _own(address: str, size: int) -> SharedBlock:
    with contextlib.ExitStack() as on_failure:
        server = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(address)
        server.listen(128)
        block = SharedBlock(size)
        descriptor = os.open(block.address, os.O_RDWR)  # the thread's, which may outlast the block
        on_failure.pop_all()
    _SERVERS.add(server)
    threading.Thread(target=_serve, args=(server, descriptor), daemon=True).start()
    weakref.finalize(block, _stop, server)
    return block


def _serve(server: socket.socket, descriptor: int) -> None:
    with server, contextlib.suppress(OSError):
        while True:
            with server.accept()[0] as client, contextlib.suppress(OSError):
                _require_same_user(client)
                socket.send_fds(client, [b"."], [descriptor])
    os.close(descriptor)


def _stop(server: socket.socket) -> None:
    with contextlib.suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)


def _join(address: str) -> SharedBlock:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(10)
        client.connect(address)
        _require_same_user(client)
        _, [descriptor], _, _ = socket.recv_fds(client, 1, 1)
    try:
        return SharedBlock(os.fstat(descriptor).st_size, f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _require_same_user(peer: socket.socket) -> None:
    if not is_same_user(peer):
        raise PermissionError("the other end is another user's")


def _disown_servers() -> None:
    """A worker's copy of a socket would keep its name taken after the owner has let go."""
    for server in _SERVERS:
        server.close()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_disown_servers)
