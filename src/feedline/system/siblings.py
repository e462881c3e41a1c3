"""Giving the ranks of one machine the same block of memory, without a collective call.

A loader may exist on some ranks only, so ranks cannot wait for each other. The first to ask binds
a Linux abstract socket, which vanishes with it, and tells later ones where its block is.
"""

import contextlib
import os
import socket
import struct
import sys
import threading
import time
import weakref
from hashlib import blake2b

from feedline.system import memory
from feedline.system.memory import SharedBlock
from feedline.system.ranks import job_name


def machine_block(name: str, size: int) -> SharedBlock:
    """This job's block called `name`. Its size is the one that the first rank asked for."""
    job = job_name()
    if job is None or sys.platform != "linux" or not memory.ANONYMOUS:
        return SharedBlock(size)
    address = (
        "\0feedline-" + blake2b(f"{os.getuid()} {job} {name}".encode(), digest_size=8).hexdigest()
    )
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
        on_failure.pop_all()
    reply = f"{size} {block.address}".encode()
    threading.Thread(target=_serve, args=(server, reply), daemon=True).start()
    weakref.finalize(block, _stop, server, os.getpid())
    return block


def _serve(server: socket.socket, reply: bytes) -> None:
    with server, contextlib.suppress(OSError):
        while True:
            with server.accept()[0] as client, contextlib.suppress(OSError):
                client.sendall(reply)


def _stop(server: socket.socket, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


def _join(address: str) -> SharedBlock:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(2)
        client.connect(address)
        _, user, _ = struct.unpack(
            "3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        if user != os.getuid():
            raise PermissionError("the socket is another user's")
        size, place = client.recv(256).decode().split()
    return SharedBlock(int(size), place)
