"""Ranks hand each other the indexes of shards, through the store of `torch.distributed`.

No call is collective, since a loader may exist on some ranks only. A rank waits only for a shard
that another has claimed, and only while that one shows signs of life. Whatever goes wrong here,
the cure is that the rank scans the shard itself.
"""

import contextlib
import io
import secrets
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from typing import Any

from feedline.storage.index import Index, kept_index, read_index, write_index
from feedline.system.ranks import rank_and_world_size

BEAT = 1.0  # seconds between signs of life
PATIENCE = 20.0  # seconds without one, after which a rank counts as dead
CHUNK = 4 << 20  # bytes; the store takes values of up to 8 MB


class Exchange:
    """Errors of the store are `RuntimeError`s, as when the rank that serves it has ended."""

    def __init__(self, store: Any, rank: int, world_size: int) -> None:
        self._store, self._name = store, secrets.token_hex(8)
        self._heard: dict[bytes, tuple[int, float]] = {}  # each rank's count of beats, and when
        self._folder, self._world_size = f"feedline/folder/{_cache_folder_name()}", world_size
        with contextlib.suppress(RuntimeError):
            if store.add(f"{self._folder}/{rank}", 1) == 1:
                store.add(self._folder, 1)

    def beat(self, ended: threading.Event) -> None:
        with contextlib.suppress(RuntimeError):
            while not ended.wait(BEAT):
                self._store.add(f"feedline/beats/{self._name}", 1)

    def claim(self, key: str) -> bool:
        with contextlib.suppress(RuntimeError):
            owner = self._store.compare_set(f"feedline/{key}/owner", "", self._name)
            return bool(owner == self._name.encode())
        return True

    def finish(self, key: str, index: Index | None) -> None:
        """Without an `index` if the scan failed. None is sent if all ranks share a cache folder."""
        with contextlib.suppress(RuntimeError):
            data = b""
            if index and self._store.add(self._folder, 0) < self._world_size:
                write_index(index, stream := io.BytesIO())
                data = zlib.compress(stream.getbuffer(), 1)
            starts = range(0, len(data), CHUNK)
            for number, start in enumerate(starts):
                self._store.set(f"feedline/{key}/{number}", data[start : start + CHUNK])
            self._store.add(f"feedline/{key}/done", 1 + len(starts))

    def wait(self, key: str) -> None:
        with contextlib.suppress(RuntimeError):
            owner = self._store.get(f"feedline/{key}/owner")
            while not self._store.add(f"feedline/{key}/done", 0) and self._is_alive(owner):
                time.sleep(BEAT / 20)

    def get(self, key: str) -> Index | None:
        with contextlib.suppress(RuntimeError):
            if (count := self._store.add(f"feedline/{key}/done", 0) - 1) > 0:
                chunks = (self._store.get(f"feedline/{key}/{number}") for number in range(count))
                return read_index(zlib.decompress(b"".join(chunks)))
        return None

    def _is_alive(self, name: bytes) -> bool:
        beats, now = self._store.add(f"feedline/beats/{name.decode()}", 0), time.monotonic()
        if self._heard.get(name, (None,))[0] != beats:
            self._heard[name] = (beats, now)
        return now - self._heard[name][1] < PATIENCE


@contextlib.contextmanager
def rank_exchange() -> Iterator[Exchange | None]:
    """None unless a process group of several ranks is running."""
    distributed, (rank, world_size) = sys.modules.get("torch.distributed"), rank_and_world_size()
    if world_size == 1 or not (
        distributed and distributed.is_available() and distributed.is_initialized()
    ):
        yield None
        return
    exchange = Exchange(distributed.distributed_c10d._get_default_store(), rank, world_size)
    ended = threading.Event()
    (thread := threading.Thread(target=exchange.beat, args=(ended,), daemon=True)).start()
    try:
        yield exchange
    finally:
        ended.set()
        thread.join(PATIENCE)  # workers are forked next


def _cache_folder_name() -> str:
    """The same for the ranks that share one, under whatever path."""
    index = kept_index(["cache folder"], lambda: (Index({"name": secrets.token_hex(8)}), True))
    return str(index.facts["name"])
