"""Whatever a `collate_fn` returns arrives as it was."""

import pickle
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

import feedline as fl
from feedline.loader.workers.slots import Packer, SlotPool

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True)
class Holder:
    value: object


def tensors(side):
    base = torch.arange(4 * 3 * side * side).reshape(4, 3, side, side) % 251
    return {
        "bf16": base.bfloat16(),
        "bool": base > 100,
        "channels last": base.float().contiguous(memory_format=torch.channels_last),
        "gaps": base[:, ::2, 1:],
        "expanded": base[:1].expand(5, -1, -1, -1),
        "offset": base[2],
        "conjugate": (base * 1j).conj(),
        "scalar": base[0, 0, 0, 1],
        "one of many": base[:1, 0, 0, 1],
        "empty": base[:0],
        "sparse": base[0, 0].to_sparse(),
        "gradient": base.float().requires_grad_(),
        "image": tv_tensors.Image(base.byte()),
        "boxes": tv_tensors.BoundingBoxes(base.reshape(-1, 4), format="XYWH", canvas_size=(5, 6)),
    }


def arrays(side):
    base = np.arange(3 * side * side, dtype=np.float64).reshape(3, side, side)
    return [base, base.T, base[:, ::2], base[:0], np.array(["a", None]), base.astype(">i4")]


def collate(items):
    side = items[0]
    return Pair(tensors(side), Holder([arrays(side), "text" * side**2, None]))


def test_any_batch_of_any_size_arrives_as_it_was():
    sides = [2, 64, 64, 64, 64, 64, 3, 80, 100, 100, 100, 100, 64, 2]
    with fl.Loader(sides, batch_size=1, split="val", workers=1, collate_fn=collate) as loader:
        batches = list(loader)
    for side, batch in zip(sides, batches, strict=True):
        for name, wanted in tensors(side).items():
            got = batch.left[name]
            assert (type(got), got.requires_grad) == (type(wanted), wanted.requires_grad), name
            torch.testing.assert_close(got, wanted, rtol=0, atol=0)
        assert batch.left["channels last"].is_contiguous(memory_format=torch.channels_last)
        assert vars(batch.left["boxes"]) == vars(tensors(2)["boxes"])
        got_arrays, text, _ = batch.right.value
        assert text == "text" * side**2
        for got, wanted in zip(got_arrays, arrays(side), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
            assert got.flags.writeable


def _through(slot_pool, make):
    slot = slot_pool.take()
    packer = Packer(np.frombuffer(slot_pool.block.buffer, np.uint8, slot.size, slot.start))
    packed = packer.pack(make(packer))
    return packed, slot_pool.unpack(slot, packed)


@pytest.mark.parametrize(
    "value",
    [
        torch.ones(100_000),
        np.ones(100_000),
        tv_tensors.Image(torch.ones(3, 200, 200)),
        [torch.ones(500) for _ in range(200)],
        torch.ones(1000, 1000)[3, :5],
    ],
)
def test_little_goes_through_the_pipe(value):
    packed, _ = _through(SlotPool(1, 1 << 20), lambda packer: value)
    assert len(pickle.dumps(packed)) < 1000


def test_a_numpy_array_holds_its_slot_and_a_repeated_tensor_stays_one():
    slot_pool = SlotPool(1, 1 << 20)
    free = len(slot_pool._free)
    _, (array, first, second) = _through(
        slot_pool, lambda _: [np.ones(9000), *[torch.ones(9000)] * 2]
    )
    assert first is second
    view = array[5:]
    del array, first, second
    assert len(slot_pool._free) == free - 1
    del view
    assert len(slot_pool._free) == free
