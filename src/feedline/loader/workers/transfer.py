"""Moving batches to a device without holding up the training step."""

import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse
from multiprocessing.util import Finalize
from typing import Any

import torch

from feedline.errors import FeedlineError
from feedline.loader.recipes.batch import map_tensors
from feedline.loader.workers.bundle import Bundle, is_small
from feedline.system.memory import SharedBlock
from feedline.system.ranks import local_rank

log = logging.getLogger("feedline")

_PORTABLE = 1  # cudaHostRegisterPortable


def find_device(name: str | torch.device | None) -> torch.device:
    """The device called `name`; by default CUDA, then MPS, then the CPU. "cuda" is this rank's."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise FeedlineError(f'"{name}" is not a device; use cpu, cuda, cuda:1 or mps.') from None
    if device.type == "cuda":
        count = torch.cuda.device_count()
        if (device.index or 0) >= count:
            raise FeedlineError(f'There is no device "{name}": torch finds {count} CUDA devices.')
        if device.index is None:
            # Not every launcher sets LOCAL_RANK: under `mp.spawn`, ranks call `set_device`.
            chosen = torch.cuda.is_initialized() and torch.cuda.current_device()
            return torch.device("cuda", chosen or local_rank() % count)
    if device.type == "mps" and not torch.mps.is_available():
        raise FeedlineError('There is no device "mps" on this machine.')
    return device


class Transfer:
    """On CUDA, copies from pinned memory on a side stream. Elsewhere, a plain `to`."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._copying: deque[tuple[torch.cuda.Event, Any]] = deque()
        self._pinned: SharedBlock | None = None
        self._unpin: Finalize | None = None

    def pin(self, block: SharedBlock) -> None:
        """Pin the workers' slots themselves, so that batches need no second copy on the host."""
        if self._stream is None or block is self._pinned:
            return
        self.close()
        self._pinned = block
        address = torch.frombuffer(block.buffer, dtype=torch.uint8).data_ptr()
        # CUDA keeps a failed call's error for the thread that made it, and torch, which offers no
        # way to clear it, would raise it at that thread's next kernel.
        with ThreadPoolExecutor(1) as thread:
            status = thread.submit(_register, self.device, address, block.size).result()
        if status:
            log.info("Shared memory cannot be pinned (CUDA error %d); batches cost a copy.", status)
        else:
            self._unpin = Finalize(self, _unpin, (self._stream, address, block))

    def __call__(self, batch: Any) -> Any:
        """Its small tensors go in one copy. A batch that is on the device is left as it is."""
        away = [] if self.device.type == "cpu" else self._away(batch)
        if not away:
            return batch
        small = list(filter(is_small, away))
        bundle = Bundle(small, pinned=self._stream is not None) if small[1:] else None
        sent = [bundle.buffer, *filterfalse(is_small, away)] if bundle else away
        arrived = self._send(sent)
        moved = dict(zip(map(id, sent), arrived, strict=True))
        if bundle:
            moved |= bundle.unpack(arrived[0])
        return map_tensors(batch, lambda tensor: moved.get(id(tensor), tensor))

    def close(self) -> None:
        if self._unpin:
            self._unpin()
        self._copying.clear()
        self._pinned = self._unpin = None

    def _away(self, batch: Any) -> list[torch.Tensor]:
        """Its tensors that are not on the device, each once."""
        found: dict[int, torch.Tensor] = {}
        map_tensors(batch, lambda tensor: found.setdefault(id(tensor), tensor))
        own = self.device.type, self.device.index or 0
        return [t for t in found.values() if (t.device.type, t.device.index or 0) != own]

    def _send(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        if self._stream is None:
            return [tensor.to(self.device) for tensor in tensors]
        consumer = torch.cuda.current_stream(self.device)

        def copy(tensor: torch.Tensor) -> torch.Tensor:
            if not (tensor.is_cpu and tensor.layout == torch.strided):
                # Sparse tensors have no `record_stream`, and a GPU's may still be in the making.
                with torch.cuda.stream(consumer):
                    return tensor.to(self.device)
            if 0 in tensor.stride():  # `pin_memory` refuses an expanded tensor
                tensor = tensor.contiguous()
            pinned = tensor if tensor.is_pinned() else tensor.pin_memory()
            moved = pinned.to(self.device, non_blocking=True)
            moved.record_stream(consumer)
            return moved

        with torch.cuda.stream(self._stream):
            moved = list(map(copy, tensors))
        done = self._stream.record_event()
        consumer.wait_event(done)
        # The host's tensors keep their slot until the copy has read it.
        self._copying.append((done, tensors))
        if len(self._copying) > 2:
            self._copying[0][0].synchronize()
        while self._copying and self._copying[0][0].query():
            self._copying.popleft()
        return moved


def _register(device: torch.device, address: int, size: int) -> int:
    """CUDA's status, which is 0 for success."""
    torch.cuda.set_device(device)  # or else this thread would open a context on the first GPU
    return int(torch.cuda.cudart().cudaHostRegister(address, size, _PORTABLE))


def _unpin(stream: torch.cuda.Stream, address: int, block: SharedBlock) -> None:
    """Holds `block`, which must stay mapped until it is unpinned."""
    stream.synchronize()
    torch.cuda.cudart().cudaHostUnregister(address)
