"""Carrying batches from workers to the caller in shared buffers that are used again and again.

A worker paints straight into a *slot* of a pool, and sends only a small pickle that says where
the arrays lie. The caller's tensors are views of the same slot, which is free again once the last
of them is gone. Reusing slots also avoids the page faults that fresh memory costs.
"""

import io
import math
import pickle
import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from feedline.system.memory import SharedBlock

LENT = 4  #: slots the caller may hold; a caller who keeps more batches gets copies
SMALL = 1 << 15  #: bytes; smaller arrays travel in the pickle, so keeping labels holds no slot
_ALIGN = 4096


class Slot(NamedTuple):
    """A place in a pool of slots, in a form that can be sent to a worker."""

    address: str
    pool_bytes: int
    start: int
    size: int


class PackedValue(NamedTuple):
    """A packed value. Slices are places in the slot."""

    pickled: bytes | slice
    arrays: list[slice]


class SlotPool:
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

    def unpack(self, slot: Slot, packed: PackedValue) -> Any:
        """What a worker packed into `slot`, which is the result's from now on."""
        memory = np.frombuffer(self.block.buffer, np.uint8, slot.size, slot.start)
        lend = len(self._lent) < LENT
        self._lent.add(slot.start)
        weakref.finalize(memory, _release, slot.start, self._lent, self._free)
        where = packed.pickled
        pickled = memory.data[where] if isinstance(where, slice) else where
        arrays = [memory[place] if lend else memory[place].copy() for place in packed.arrays]
        return pickle.loads(pickled, buffers=arrays)


def _release(start: int, lent: set[int], free: list[int]) -> None:
    lent.discard(start)
    free.append(start)


class Packer:
    """A worker's side, for one batch: allocates from `memory`, the slot, while there is room."""

    def __init__(self, memory: NDArray[np.uint8]) -> None:
        self.wanted = 0  #: bytes that a slot would need to hold everything
        self._memory = memory
        self._arrays: list[slice] = []

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        if nbytes < SMALL or self.wanted + nbytes > len(self._memory):
            return np.empty(shape, dtype)  # it is counted when it is packed
        return self._memory[self._reserve(nbytes)].view(dtype).reshape(shape)

    def pack(self, value: Any) -> PackedValue:
        stream = io.BytesIO()
        _Pickler(stream, 5, buffer_callback=self._stays_in_pickle).dump(value)
        pickled = stream.getvalue()
        # A long pickle would fill the pipe, and so stop the worker until the caller reads it.
        return PackedValue(self._put_in_slot(memoryview(pickled)) or pickled, self._arrays)

    def _stays_in_pickle(self, buffer: pickle.PickleBuffer) -> bool:
        if place := self._put_in_slot(buffer.raw()):
            self._arrays.append(place)
        return place is None

    def _put_in_slot(self, data: memoryview) -> slice | None:
        """The place of `data` in the slot, unless it is small or there is no room."""
        if len(data) < SMALL:
            return None
        array = np.frombuffer(data, np.uint8)
        start = array.ctypes.data - self._memory.ctypes.data
        if 0 <= start < len(self._memory):
            return slice(start, start + len(array))
        place = self._reserve(len(array))
        if place.stop > len(self._memory):
            return None
        self._memory[place] = array
        return place

    def _reserve(self, nbytes: int) -> slice:
        start, self.wanted = self.wanted, self.wanted + _rounded(nbytes)
        return slice(start, start + nbytes)


class _Pickler(pickle.Pickler):
    """Offers a tensor's own elements as a buffer, where torch would pickle its whole storage."""

    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, torch.Tensor) and _is_plain(value)):
            return NotImplemented
        tensor = value.as_subclass(torch.Tensor).resolve_conj().resolve_neg()
        # `dim_order` gives the same, but imports sympy, which takes each worker over a second.
        order = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
        if not (tensor.is_contiguous() or tensor.permute(order).is_contiguous()):
            tensor = tensor.contiguous()  # it has gaps or repeats
        data = tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy()
        form = (tensor.dtype, tuple(tensor.shape), tensor.stride(), type(value))
        return (
            _tensor,
            (pickle.PickleBuffer(data.data), *form),
            vars(value) or None,
            None,
            None,
            _adorn,
        )


def is_ordinary(tensor: torch.Tensor) -> bool:
    """Whether its elements can lie in a slot."""
    special = tensor.requires_grad or tensor.is_nested or tensor.is_quantized
    return tensor.is_cpu and tensor.layout == torch.strided and not special


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether bytes, strides, class and attributes are all there is to it, as for a tv_tensor."""
    kind = type(tensor)
    return (
        kind.__reduce_ex__ is torch.Tensor.__reduce_ex__
        and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and is_ordinary(tensor)
    )


def _tensor(
    data: Any, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...], kind: type
) -> torch.Tensor:
    flat = torch.frombuffer(data, dtype=dtype) if len(data) else torch.empty(0, dtype=dtype)
    tensor = flat.as_strided(shape, strides).detach()
    return tensor if kind is torch.Tensor else tensor.as_subclass(kind)


def _adorn(tensor: torch.Tensor, attributes: dict[str, Any]) -> None:
    vars(tensor).update(attributes)


def _rounded(nbytes: int) -> int:
    return -(-nbytes // _ALIGN) * _ALIGN
