"""The disk cache's folder, and the space that its files take.

    data/DATASET/      `name`, which holds the dataset's address, and folders of entries
    users/TOKEN.lock   held by a process while it uses the cache
    users/TOKEN.DATASET, users/TOKEN.grant   what it reads, and the bytes that it may yet write
    ledger             the bytes of all entries and grants, changed only under `lock`

Space is entered in the ledger before it is taken and after it is freed, so after a kill the ledger
may be a little too high, and never too low.
"""

import contextlib
import math
import os
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

import xxhash

from feedline.system.locks import Lock, waiting
from feedline.system.machine import cache_folder

BLOCK = 4096  # bytes that a file or a folder takes at least
NAME = 64  # bytes by which a file's name lets its folder grow, at most
FIXED = 8 * BLOCK  # for the ledger and the folders at the top
DEFAULT_BOUND = 50 * 10**9
GRANT = "grant"
BINARY = getattr(os, "O_BINARY", 0)


def root() -> Path:
    return cache_folder().absolute() / "disk"


def cost(size: int) -> int:
    return size + -size % BLOCK + NAME


def taken(found: os.stat_result) -> int:
    least = BLOCK if stat.S_ISDIR(found.st_mode) else cost(found.st_size) - NAME
    return max(least, 512 * getattr(found, "st_blocks", 0))


def default_bound(folder: Path, held: int) -> int:
    """What the cache holds counts as free, or the bound would fall as the cache fills."""
    return min(DEFAULT_BOUND, (shutil.disk_usage(folder).free + held) // 4)


def spare(folder: Path) -> int:
    """Bytes that the disk can give and still take a checkpoint, which needs inodes too."""
    disk = shutil.disk_usage(folder)
    free = disk.free - min(1 << 30, disk.total // 20)
    if hasattr(os, "statvfs") and (found := os.statvfs(folder)).f_files:
        free = min(free, (found.f_favail - min(100_000, found.f_files // 20)) * (1 << 20))
    return free


def in_words(size: int) -> str:
    power = min(max(0, int(math.log10(max(size, 1))) // 3), 4)
    return f"{size / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{size} B"


def remove(path: str | Path) -> int:
    """A file or an empty folder. The bytes that this frees: 0 if another process was first."""
    try:
        found = os.lstat(path)
        (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(path)
    except OSError:
        return 0
    return taken(found)


def within(folder: str | Path) -> Iterator[str]:
    """Everything under it and then itself, in an order in which they can be removed."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from within(entry.path)
            elif entry.name != "name":
                yield entry.path
    if os.access(name := f"{folder}/name", os.F_OK):
        yield name
    yield str(folder)


def measure(folder: str | Path) -> tuple[int, int]:
    """The files under it, and the bytes that it takes."""
    files = size = 0
    for path in within(folder):
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            files, size = files + stat.S_ISREG(found.st_mode), size + taken(found)
    return files, size


def read_number(file: Path) -> int | None:
    with contextlib.suppress(FileNotFoundError):
        data = file.read_bytes()
        if data == packed(number := int.from_bytes(data[:8], signed=True)):
            return number
    return None


def packed(number: int) -> bytes:
    data = number.to_bytes(8, signed=True)
    return data + xxhash.xxh3_64_digest(data)


class Ledger:
    """Use it only within `Ledger.opened`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.total = folder, 0
        if (total := read_number(folder / "ledger")) is None:
            self.recount()
        else:
            self.total = total

    @classmethod
    @contextlib.contextmanager
    def opened(cls, folder: Path, patience: float | None = None) -> Iterator["Ledger | None"]:
        """None after `patience` seconds, so that a stopped job holds up no other's reads."""
        for part in ("data", "users"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            lock, deadline = Lock(folder / "lock"), time.monotonic() + (patience or 0)
            stack.callback(lock.release)
            while not lock.acquire():
                if patience is None or (time.monotonic() > deadline and lock.doubtful):
                    stack.enter_context(waiting(lock.file, interval=0.005))
                    break
                if time.monotonic() > deadline:
                    yield None
                    return
                time.sleep(0.002)
            yield cls(folder)

    def add(self, size: int) -> None:
        self.total = max(0, self.total + size)
        descriptor = os.open(self.folder / "ledger", os.O_WRONLY | os.O_CREAT | BINARY, 0o666)
        try:
            os.write(descriptor, packed(self.total))  # in place, which a full disk allows
        finally:
            os.close(descriptor)

    def recount(self) -> None:
        """Exact if no process is writing."""
        grants = (self.folder / "users").glob(f"*.{GRANT}")
        self.total = sum(BLOCK + (read_number(grant) or 0) for grant in grants)
        self.add(sum(measure(dataset)[1] for dataset in self.datasets()))

    def datasets(self) -> list[Path]:
        """Their folders, the longest unused first."""
        found = []
        for folder in (self.folder / "data").iterdir():
            with contextlib.suppress(OSError):
                found.append((folder.stat().st_mtime_ns, folder))
        return [folder for _, folder in sorted(found)]

    def settle(self) -> set[str]:
        """Take back what ended processes left. Gives what live ones hold: datasets, `GRANT`."""
        users: dict[str, list[str]] = {}
        for file in (self.folder / "users").iterdir():
            token, _, what = file.name.partition(".")
            if not what.startswith("lock"):
                users.setdefault(token, []).append(what)
        live: set[str] = set()
        for token, held in users.items():
            lock = Lock(self.folder / "users" / f"{token}.lock")
            if not lock.acquire():
                live.update(held)
                continue
            lock.release()
            unspent = read_number(grant := lock.file.with_suffix(f".{GRANT}")) or 0
            if freed := remove(grant):
                self.add(-freed - unspent)
            for what in (*held, "lock"):
                remove(lock.file.with_suffix(f".{what}"))
        if self.total and GRANT not in live and not self.datasets():
            self.add(-self.total)
        return live

    def evict(self, datasets: list[Path], size: float, seconds: float) -> bool:
        """Remove their entries until `size` bytes are freed. False if time ran out first."""
        freed, entered, deadline = 0, 0, time.monotonic() + seconds
        try:
            for path in (path for dataset in datasets for path in within(dataset)):
                if freed >= size:
                    break
                if freed and time.monotonic() > deadline:
                    return False
                freed += remove(path)
                if freed - entered > 1 << 20:  # which is all that a kill here loses
                    self.add(entered - freed)
                    entered = freed
            return True
        finally:
            self.add(entered - freed)
