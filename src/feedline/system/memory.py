"""Memory that several processes map at once, and that goes when the last of them does."""

import contextlib
import ctypes
import mmap
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from multiprocessing import shared_memory
from typing import Any

from feedline.system import locks
from feedline.system.machine import cache_folder

# On Linux the memory is a memfd. It has no name to leave behind after a kill, and it does not
# count against /dev/shm, which Docker limits to 64 MB. Other systems get named shared memory.
ANONYMOUS = sys.platform == "linux"
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_POPULATE_WRITE = 23  # MADV_POPULATE_WRITE, from Linux 5.14


class SharedBlock:
    """`size` zeroed bytes. Pages cost nothing until they are first written.

    Another process maps the same bytes by unpickling the block, or from its `address`, while the
    process that gave the address still holds it.
    """

    def __init__(self, size: int, address: str | None = None) -> None:
        self.size = size
        self._threads = threading.Lock()
        self._fd: int | None = None
        if address.startswith("/proc/") if address else ANONYMOUS:
            self._fd = os.open(address, os.O_RDWR) if address else _memfd()
            weakref.finalize(self, os.close, self._fd)
            if address is None:
                os.ftruncate(self._fd, size)
            self.buffer = mmap.mmap(self._fd, size)
        else:
            named = shared_memory.SharedMemory(address, create=address is None, size=size)
            # Arrays may outlive the block, so the mapping must not be closed along with `named`.
            self.buffer, named._mmap = named._mmap, None  # type: ignore[attr-defined]
            self._named = named
            if address is None:
                weakref.finalize(self, _unlink, named, os.getpid())

    @property
    def address(self) -> str:
        return self._named.name if self._fd is None else f"/proc/{os.getpid()}/fd/{self._fd}"

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedBlock, (self.size, self.address)

    def write(self, offset: int, data: memoryview) -> None:
        """The cheapest way to put bytes on fresh pages, which Linux then neither zeroes nor maps.

        It lets only one process at a time do this to a block. The others should `copy`.
        """
        done = 0
        if self._fd is not None and len(data) > mmap.PAGESIZE:
            with contextlib.suppress(OSError):
                done = os.pwrite(self._fd, data, offset)
        self.buffer[offset + done : offset + len(data)] = data[done:]

    def copy(self, offset: int, data: memoryview) -> None:
        """Put bytes there through the mapping, with one system call for all the page faults."""
        if self._fd is not None and len(data) > mmap.PAGESIZE:
            before = offset % mmap.PAGESIZE
            with contextlib.suppress(OSError):
                self.buffer.madvise(_POPULATE_WRITE, offset - before, before + len(data))
        self.buffer[offset : offset + len(data)] = data

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Exclude other threads and processes. A holder that is killed lets go."""
        with self._threads:
            if self._fd is None:
                # Named memory cannot be locked itself. One lasting file serves every block,
                # since a file for each would be left behind by a kill.
                with locks.waiting(cache_folder() / "memory.lock", interval=1e-3):
                    yield
                return
            os.lockf(self._fd, os.F_LOCK, 0)
            try:
                yield
            finally:
                os.lockf(self._fd, os.F_ULOCK, 0)


def _memfd() -> int:
    """From libc, since conda's Python and older builds of uv's have no `os.memfd_create`."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"feedline", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(descriptor)


def _unlink(named: shared_memory.SharedMemory, creator: int) -> None:
    if os.getpid() == creator:
        named.unlink()
