"""One process's share in the disk cache.

It takes space from the ledger in *grants* of many entries, so that few writes need the lock.
"""

import contextlib
import errno
import os
import secrets
import threading
import time
import weakref
from pathlib import Path

from feedline.storage.disk_cache import space
from feedline.storage.disk_cache.space import BLOCK, Ledger
from feedline.system.locks import Lock

LARGEST_GRANT = 32 << 20  # bytes
PAUSE = 5.0  # seconds for which a full cache is not asked again
_TURN = 0.25  # seconds for which one process evicts while it holds the lock
_MANY_USERS = 1024  # files, of which most are then those of ended processes


class Account:
    """Making one touches no file. Its methods raise the disk's `OSError`s."""

    def __init__(self, root: Path, bound: int | None) -> None:
        self.root, self.bound = root, bound
        self.folders: dict[str, str] = {}  #: by dataset
        self._threads = threading.RLock()
        self._alive: Lock | None = None
        self._grant: int | None = None  # the descriptor of the file that shows `_unspent`
        self._unspent, self._paused_until, self._refused = 0, 0.0, 0
        self._versions: set[str] = set()

    def mark(self, folder: str) -> None:
        """Show that the dataset in `folder` is in use."""
        with self._threads:
            self._own_file(Path(folder).name).touch()
        with contextlib.suppress(FileNotFoundError):
            os.utime(folder)

    def spend(self, size: int) -> bool:
        """Whether `size` more bytes may be written."""
        with self._threads:
            if self._grant is not None and not os.fstat(self._grant).st_nlink:
                self._begin_again()
            if size > self._unspent:
                if size >= self._refused and time.monotonic() < self._paused_until:
                    return False
                if not self._ask(size - self._unspent):
                    return False
            self.refund(-size)
            return True

    def refund(self, size: int) -> None:
        """Of what `spend` allowed; negative if the disk took more."""
        if not size:
            return
        with self._threads:
            self._unspent += size
            if self._grant is not None:
                os.lseek(self._grant, 0, os.SEEK_SET)
                os.write(self._grant, space.packed(self._unspent))

    def give_back(self, size: int) -> None:
        """Of entries that were removed."""
        with self._threads:
            if self._grant is not None and self._unspent + size <= self._usual_grant():
                self.refund(size)
            elif size:
                with Ledger.opened(self.root, patience=1) as ledger:
                    if ledger:
                        ledger.add(-size)
                self._paused_until = 0

    def make_room(self, size: int) -> bool:
        """For as long as it takes, unlike `spend`. The room is not reserved."""
        while True:
            with self._threads, Ledger.opened(self.root) as ledger:
                assert ledger
                wanted = size - self._unspent
                if self._evict(ledger, wanted, wanted):
                    self._paused_until = 0
                    return self._free(ledger) >= wanted
            time.sleep(0.01)  # for others to take the lock

    def pause(self, refused: int = 0) -> None:
        """Ask for no grant for a while, unless for an entry of fewer bytes than `refused`."""
        self._paused_until, self._refused = time.monotonic() + PAUSE, refused

    def make_folders(self, dataset: str, folder: str) -> None:
        """From that of `dataset` down to `folder`. `FileNotFoundError` if there is no room."""
        top = Path(self.folders[dataset])
        below = Path(folder).relative_to(top).parts
        for path in (
            top,
            top / "name",
            *(top.joinpath(*below[: n + 1]) for n in range(len(below))),
        ):
            if path.exists():
                continue
            if not self.spend(cost := space.cost(BLOCK)):
                raise FileNotFoundError
            try:
                if path.name == "name":
                    with path.open("xb") as stream:
                        stream.write(dataset.encode("utf-8", "replace")[:BLOCK])
                else:
                    path.mkdir()
            except FileExistsError:
                self.refund(cost)

    def drop_other_versions(self, folder: str) -> None:
        """`folder` is that of one version of a file, among those of its others."""
        if folder in self._versions:
            return
        self._versions.add(folder)
        with contextlib.suppress(FileNotFoundError):
            for other in Path(folder).parent.iterdir():
                if other != Path(folder):
                    self.give_back(sum(map(space.remove, space.within(other))))

    def is_first_to_warn(self, job: str) -> bool:
        """Among the job's processes. An empty file can usually be made even on a full disk."""
        try:
            (self.root / "locks").mkdir(exist_ok=True)
            (self.root / "locks" / f"{job}.warned").touch(exist_ok=False)
        except OSError as error:
            return not isinstance(error, FileExistsError)
        return True

    def _own_file(self, what: str) -> Path:
        if not self._alive:
            for part in ("locks", "users"):
                (self.root / part).mkdir(parents=True, exist_ok=True)
            lock = Lock(self.root / "users" / f"{secrets.token_hex(8)}.lock")
            lock.acquire()
            self._alive = lock
            if len(list(lock.file.parent.iterdir())) > _MANY_USERS:
                with Ledger.opened(self.root, patience=0) as ledger:
                    if ledger:
                        ledger.settle()
        return self._alive.file.with_suffix(f".{what}")

    def _begin_again(self) -> None:
        """Someone has deleted the cache folder, and the ledger with it."""
        self._alive, self._grant, self._unspent, self._paused_until = None, None, 0, 0
        for folder in list(self.folders.values()):
            self.mark(folder)

    def _usual_grant(self) -> int:
        return min(LARGEST_GRANT, (self.bound or 0) // 64)

    def _ask(self, size: int) -> bool:
        if self._alive and not self._alive.file.parent.exists():
            self._begin_again()
        file = self._own_file(space.GRANT)
        with Ledger.opened(self.root, patience=1) as ledger:
            if not ledger:
                self.pause()
                return False
            own = BLOCK if self._grant is None else 0
            is_done = self._evict(ledger, size + own, size + own + self._usual_grant())
            if (room := self._free(ledger)) < size + own:
                if is_done:
                    self.pause(self._unspent + max(0, room - own) + 1)
                return False
            granted = min(room - own, size + self._usual_grant())
            ledger.add(granted + own)
            if self._grant is None:
                self._grant = os.open(file, os.O_WRONLY | os.O_CREAT | space.BINARY, 0o666)
                weakref.finalize(self, os.close, self._grant)
            self.refund(granted)
            return True

    def _evict(self, ledger: Ledger, least: int, wanted: int) -> bool:
        """Towards `wanted` free bytes, if `least` could fit at all. False to go on later."""
        if self.bound is None:
            self.bound = space.default_bound(self.root, ledger.total)
        most = self.bound - space.FIXED
        if self._free(ledger) < wanted and least <= most:
            live = ledger.settle()
            idle = [folder for folder in ledger.datasets() if folder.name not in live]
            if not ledger.evict(idle, wanted - self._free(ledger), _TURN):
                return False
            if self._free(ledger) < least <= most - ledger.total:
                raise OSError(errno.ENOSPC, "its disk is nearly full")
        return True

    def _free(self, ledger: Ledger) -> int:
        return min((self.bound or 0) - space.FIXED - ledger.total, space.spare(self.root))
