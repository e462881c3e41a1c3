"""Carrying batches from workers to the caller in shared buffers that are used again and again.

A worker paints straight into a *slot* of the shelf, and sends only a small pickle that says where
the tensors lie. The caller's tensors are views of the same slot, which is free again once the last
of them is gone. Reusing slots also avoids the page faults that fresh memory costs.
"""

import io
import pickle
import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from feedline.system.memory import SharedBlock

LENT = 4  #: slots the caller may hold; a caller who keeps more batches gets copies
SMALL = 1 << 15  #: bytes; smaller tensors travel in the pickle, so keeping labels holds no slot
_ALIGN = 4096


class Slot(NamedTuple):
    """A place on a shelf, in a form that can be sent to a worker."""

    address: str
    shelf_bytes: int
    start: int
    size: int


class Shelf:
    """The caller's side: equal slots, and which of them are free."""

    def __init__(self, slots: int, slot_bytes: int) -> None:
        self.slot_bytes = _rounded(slot_bytes)
        self.block = SharedBlock((slots + LENT) * self.slot_bytes)
        self._free = list(range(0, self.block.size, self.slot_bytes))[::-1]
        self._lent: set[int] = set()

    def take(self) -> Slot | None:
        if not self._free:
            return None
        return Slot(self.block.address, self.block.size, self._free.pop(), self.slot_bytes)

    def give_back(self, slot: Slot) -> None:
        self._free.append(slot.start)

    def unpack(self, slot: Slot, payload: bytes) -> Any:
        """What a worker packed into `slot`, which is the result's from now on."""
        memory = np.frombuffer(self.block.buffer, np.uint8, slot.size, slot.start)
        lend = len(self._lent) < LENT
        self._lent.add(slot.start)
        weakref.finalize(memory, _release, slot.start, self._lent, self._free)
        return unpack(payload, memory, copy=not lend)


def _release(start: int, lent: set[int], free: list[int]) -> None:
    lent.discard(start)
    free.append(start)


class Packer:
    """A worker's side, for one batch: allocates from `memory`, the slot, while there is room."""

    def __init__(self, memory: NDArray[np.uint8]) -> None:
        self.wanted = 0  #: bytes that a slot would need to hold everything
        self._memory = memory
        self._base = memory.ctypes.data

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        before = self.wanted
        start = self._reserve(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        if start is None:
            self.wanted = before  # it is counted when it is packed
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, self._memory.data, start)

    def pack(self, value: Any) -> bytes:
        stream = io.BytesIO()
        _Pickler(stream, self._place).dump(value)
        return stream.getvalue()

    def _reserve(self, nbytes: int) -> int | None:
        start, self.wanted = self.wanted, self.wanted + _rounded(nbytes)
        return start if self.wanted <= len(self._memory) else None

    def _place(self, value: Any) -> tuple[Any, ...] | None:
        """For a plain tensor: its bytes or their place in the slot, and how to view them."""
        if type(value) is not torch.Tensor or value.layout != torch.strided or value.requires_grad:
            return None
        if not value.is_cpu or value.is_quantized or value.is_nested or not value.numel():
            return None
        tensor = value.resolve_conj().resolve_neg()
        if not tensor.permute(*tensor.dim_order()).is_contiguous():  # it has gaps or repeats
            tensor = tensor.contiguous()
        data = tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy()
        start: int | None = tensor.data_ptr() - self._base
        if data.nbytes < SMALL:
            start = None
        elif not 0 <= tensor.data_ptr() - self._base < len(self._memory):
            start = self._reserve(data.nbytes)
            if start is not None:
                self._memory[start : start + data.nbytes] = data
        place = bytearray(data) if start is None else slice(start, start + data.nbytes)
        return place, tensor.dtype, tuple(tensor.shape), tensor.stride()


def unpack(payload: bytes, memory: NDArray[np.uint8] | None = None, copy: bool = False) -> Any:
    def tensor(description: tuple[Any, ...]) -> torch.Tensor:
        place, dtype, shape, strides = description
        if isinstance(place, slice):
            assert memory is not None
            data = torch.from_numpy(memory[place].copy() if copy else memory[place])
        else:
            data = torch.frombuffer(place, dtype=torch.uint8)
        return data.view(dtype).as_strided(shape, strides)

    return _Unpickler(payload, tensor).load()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, place: Any) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._place = place

    def persistent_id(self, value: Any) -> Any:
        return self._place(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, load: Any) -> None:
        super().__init__(io.BytesIO(payload))
        self._load = load

    def persistent_load(self, description: Any) -> Any:
        return self._load(description)


def _rounded(nbytes: int) -> int:
    return -(-nbytes // _ALIGN) * _ALIGN
