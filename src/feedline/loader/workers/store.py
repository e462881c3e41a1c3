"""The one cache that all loaders of a process, and all ranks of a machine, use."""

import re
import weakref

from feedline.errors import FeedlineError
from feedline.media import jpeg, verdict_files
from feedline.media.cache import SMALLEST, PixelCache
from feedline.media.faults import Faults
from feedline.media.header import VerifiedHeaders
from feedline.media.picture import MediaStore
from feedline.media.verdicts import Verdicts
from feedline.system.machine import usable_memory
from feedline.system.siblings import machine_block
from feedline.system.table import SharedTable

_STORES: weakref.WeakValueDictionary[int | None, MediaStore] = weakref.WeakValueDictionary()


def parse_bytes(amount: str | float | None, name: str = "cache") -> int | None:
    """Bytes from a number or from text like "8GB" or "512 MiB". None stays None."""
    if amount is None:
        return None
    found = re.fullmatch(
        r"(\d+\.?\d*(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?", str(amount).strip().lower()
    )
    if not found or (not found[2] and 0 < float(found[1]) < 1024):  # 8 is not meant as bytes
        raise FeedlineError(
            f'{name} is "{amount}", but must be a size such as "8GB", or 0 for none.'
        )
    number, unit, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(unit or " "))


def shared_store(nbytes: int | None) -> MediaStore:
    """With a cache of `nbytes`.

    By default that is the cache already in use, or else a quarter of the memory the job may use.
    """
    store = _STORES.get(nbytes)
    if store is None and nbytes is None:
        store = next((each for each in _STORES.values() if each.cache), None)
    if store is None:
        size = usable_memory() // 4 if nbytes is None else min(nbytes, usable_memory())
        cache = PixelCache(machine_block(f"cache {nbytes}", size)) if size >= SMALLEST else None
        verified = VerifiedHeaders(machine_block("sound", VerifiedHeaders.BYTES))
        faults = Faults(machine_block("faults", Faults.BYTES))
        keys = SharedTable(machine_block("keys", SharedTable.BYTES))
        store = _STORES[nbytes] = MediaStore(cache, verified, faults, keys, _verdicts())
    return store


def _verdicts() -> Verdicts | None:
    """Without the compiled decoder every JPEG is decoded whole, and a verdict would save little."""
    if not jpeg.compiled_decode:
        return None
    block = machine_block("verdicts", max(SMALLEST, min(usable_memory() // 32, 2 << 30)))
    return Verdicts(verdict_files.root(), PixelCache(block, bytes_per_slot=512))
