from collections import UserDict, defaultdict, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch

from feedline.errors import FeedlineError
from feedline.loader.recipes.batch import Batch, map_tensors, sample_count, take

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True, slots=True)
class Base:
    first: object


@dataclass(frozen=True, slots=True)
class Derived(Base):
    second: object


def test_tensors_are_changed_anywhere_and_the_original_is_not():
    one = torch.ones(1)
    loop = SimpleNamespace(tensor=one)
    loop.itself = loop
    value = Pair(Derived([one], (one, "text")), defaultdict(list, a=UserDict(b=one), loop=loop))

    def tensors(pair):
        left, right = pair
        return [
            t.item() for t in (left.first[0], left.second[0], right["a"]["b"], right["loop"].tensor)
        ]

    changed = map_tensors(value, lambda tensor: tensor * 2)
    assert (tensors(value), tensors(changed)) == ([1] * 4, [2] * 4)
    assert (type(changed), type(changed.right)) == (Pair, defaultdict)


def test_taking_samples_slices_every_tensor_and_list_of_a_plans_batch():
    batch = Batch(
        images=torch.arange(3), ids=list("abc"), step=1, epoch=0, stage="s", flags={"f": [1]}
    )
    part = take(batch, slice(1, 3))
    assert (part.images.tolist(), part.ids, part.flags) == ([1, 2], ["b", "c"], {"f": [1]})
    assert sample_count(part) == 2


def test_a_ragged_batch_is_taken_whole_or_refused():
    ragged = (torch.ones(2, 3), torch.ones(5, 4))
    assert take(ragged, slice(0, 2)) is ragged
    with pytest.raises(FeedlineError, match="2, 5 rows"):
        take(ragged, slice(0, 1))
