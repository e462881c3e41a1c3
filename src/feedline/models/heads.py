"""Carrying a trained model's output rows over to other classes, by the classes' names."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from feedline.errors import listing

log = logging.getLogger("feedline")

_HEAD = "_feedline_head"


class Head(NamedTuple):
    """The weights that have rows for each class."""

    names: Sequence[str]
    #: Where a row for "no object" lies, if there is one.
    background: Literal["first", "last"] = "last"
    #: The names whose rows are [class, coordinate]. The others' are [anchor, class].
    class_major: Sequence[str] = ()
    #: Weights whose shape follows the data in another way. Where it differs, they start afresh.
    others: Sequence[str] = ()


def set_head(model: nn.Module, head: Head) -> None:
    vars(model)[_HEAD] = head


def head_of(model: nn.Module) -> Head:
    return getattr(model, _HEAD, Head(()))


def names_with_class_rows(build: Callable[[int], nn.Module]) -> list[str]:
    """Those of the weights that grow with the number of classes that `build` is given."""
    with torch.device("meta"):
        few, more = (build(classes).state_dict() for classes in (2, 3))
    return [name for name in few if few[name].shape != more[name].shape]


def all_but_head(model: nn.Module, within: str = "") -> list[str]:
    """The fewest names of modules and weights that cover the module `within`, but for the head."""
    head, found = [f"{name}." for name in head_of(model).names], []
    for name in model.state_dict():
        if name.startswith(within and f"{within}."):
            words = name.split(".")
            paths = (".".join(words[:n]) for n in range(within.count(".") + 1, len(words) + 1))
            found += [p for p in paths if not any(h.startswith(f"{p}.") for h in head)][:1]
    return list(dict.fromkeys(found))


def matching_rows(old: Sequence[str], new: Sequence[str]) -> list[int | None]:
    """For each new class, the one old class of that name. An old name may list its synonyms."""
    exact, whole, synonyms = defaultdict(set), defaultdict(set), defaultdict(set)
    for row, name in enumerate(old):
        exact[name].add(row)
        whole[_plain(name)].add(row)
        for synonym in name.split(","):
            synonyms[_plain(synonym)].add(row)
    found = (exact[name] or whole[_plain(name)] or synonyms[_plain(name)] for name in new)
    return [min(rows) if len(rows) == 1 else None for rows in found]


def with_rows_by_name(
    model: nn.Module, weights: Mapping[str, Tensor], old: Sequence[str], new: Sequence[str]
) -> dict[str, Tensor]:
    """`weights`, which were trained on the classes `old`, with their head made over for `new`.

    Where nothing can be kept, the head is left as it is.
    """
    head, own, result = head_of(model), model.state_dict(), dict(weights)
    if not (old and new) or list(old) == list(new):
        return result
    rows = matching_rows(old, new)
    if len(old) == len(new) and all(row in (None, at) for at, row in enumerate(rows)):
        return result  # the same classes, though some may have been renamed
    kept = [name for name, row in zip(new, rows, strict=True) if row is not None]
    for name in (name for name in head.names if name in weights):
        spare = 1 if head.background == "first" else len(own[name]) - len(new)
        height = len(own[name]) // (len(new) + spare) * (len(old) + spare)
        if (kept or spare) and weights[name].shape == (height, *own[name].shape[1:]):
            result[name] = _rearranged(name, weights[name], own[name], rows, spare, head)
    if kept and any(result[name] is not weights[name] for name in weights):
        log.info(
            "%d of %d classes keep their trained output rows: %s.",
            len(kept), len(new), listing(kept, 6),
        )  # fmt: skip
    return result


def _rearranged(
    name: str, trained: Tensor, own: Tensor, rows: Sequence[int | None], spare: int, head: Head
) -> Tensor:
    """A new class starts about the mean of the old ones, which puts it on the kept rows' scale."""
    groups, class_major = len(own) // (len(rows) + spare), name in head.class_major
    table, random = (  # [class, group, ...]
        each.unflatten(0, (-1, groups))
        if class_major
        else each.unflatten(0, (groups, -1)).transpose(0, 1)
        for each in (trained, own)
    )
    count, first = len(table) - spare, spare if head.background == "first" else 0
    old = table[first : first + count]
    fresh = old.mean(0).expand(len(rows), *old.shape[1:])
    if own.ndim > 1:  # equal rows would give the layers under them no reason to tell classes apart
        fresh = fresh + random[first : first + len(rows)]
    elif spare and not class_major:
        # Against "no object", fewer classes must share the chance that all the old ones had.
        fresh = fresh + math.log(count / len(rows))
    new = torch.stack([fresh[at] if row is None else old[row] for at, row in enumerate(rows)])
    table = torch.cat([table[:first], new, table[first + count :]])
    return (table if class_major else table.transpose(0, 1)).flatten(0, 1)


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
