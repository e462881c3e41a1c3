"""What the readings say of the data: its amounts and sizes, its balance and its copies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feedline.errors import listing
from feedline.geometry.affine import Size
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import unused_message
from feedline.tools.check.findings import Finding
from feedline.tools.check.reading import Reading
from feedline.tools.recognise import UNBALANCED, format_of

TINY_SIDE, TINY_SHARE = 4, 0.1  # pixels in the model's input, and a share of all boxes


class Split(NamedTuple):
    """A subset with the readings of its sound records."""

    name: str  #: train, val, test, ...
    subset: SourceSubset
    readings: list[Reading]


def describe(split: Split, classes: Sequence[str]) -> dict[str, Any]:
    readings = split.readings
    facts: dict[str, Any] = {
        "name": split.subset.name,
        "split": split.name,
        "format": format_of(type(split.subset.source)),
        "records": len(split.subset),
        "bad": len(split.subset) - len(readings),
        "width": _spread([reading.size[1] for reading in readings]),
        "height": _spread([reading.size[0] for reading in readings]),
    }
    if classes:
        counts = _counts([split])
        facts["classes"] = {name: counts[number] for number, name in enumerate(classes)}
    if boxes := [each.box_sizes for each in readings if each.box_sizes is not None]:
        widths, heights = np.concatenate(boxes).T
        facts |= {"boxes": len(widths), "without_boxes": sum(not len(each) for each in boxes)}
        facts |= {"box_width": _spread(widths), "box_height": _spread(heights)}
    if masks := [reading.ignored for reading in readings if reading.ignored]:
        ignored, pixels = map(sum, zip(*masks, strict=True))
        facts["ignored"] = ignored / pixels
    if frames := [reading.frames for reading in readings if reading.frames]:
        facts["frames"] = _spread(frames)
    return facts


def class_findings(splits: Sequence[Split], classes: Sequence[str]) -> Iterator[Finding]:
    train, val = (_counts([s for s in splits if s.name == name]) for name in ("train", "val"))
    if not train:
        return
    # Annotation files often list more classes than they use, so these are one finding.
    if unseen := [name for number, name in enumerate(classes) if not train[number]]:
        message = f"There is nothing to learn {listing(unseen, 8)} from."
        yield Finding("warning", "sets of classes without training examples", message)
    if val and (unmeasured := [classes[number] for number in sorted(train) if not val[number]]):
        message = f"Validation says nothing of {listing(unmeasured, 8)}."
        yield Finding("warning", "sets of classes without validation examples", message)
    (common, most), (rare, fewest) = train.most_common()[0], train.most_common()[-1]
    if most > UNBALANCED * fewest:
        labelled = all(split.subset.labels is not None for split in splits)
        cure = "`balance: 0.5` on the source evens that out" if labelled else "watch its own figure"
        message = (
            f'"{classes[common]}" has {most:,} training examples and "{classes[rare]}" only '
            f"{fewest:,}; {cure}."
        )
        yield Finding("warning", "imbalances of classes", message)


def copies(splits: Sequence[Split], classes: Sequence[str]) -> Iterator[Finding]:
    """Training records that turn up again in another split, or under another class."""
    first: dict[bytes, Reading] = {}
    for split in sorted(splits, key=lambda split: split.name != "train"):
        for reading in split.readings:
            if split.name != "train":
                if twin := first.get(reading.digest):
                    kind = f"{split.name} records that are ALSO TRAINING RECORDS"
                    message = f"it is identical to {twin.file}, so figures will be too good"
                    yield Finding("warning", kind, message, reading.file)
                continue
            twin = first.setdefault(reading.digest, reading)
            if reading.is_classified and twin.labels != reading.labels:
                message = f'it is identical to {twin.file}, which is "{classes[twin.labels[0]]}"'
                yield Finding("warning", "images that are in two classes", message, reading.file)


def unused_keys(splits: Sequence[Split]) -> Iterator[Finding]:
    for split in splits:
        if keys := dict.fromkeys(key for reading in split.readings for key in reading.unused):
            message = f"{split.subset.name}: {unused_message(keys)}"
            yield Finding("warning", "datasets with keys that are not used", message)


def flat_pictures(splits: Sequence[Split]) -> Iterator[Finding]:
    for reading in (reading for split in splits for reading in split.readings):
        if reading.lost_range:
            low, high = (f"{end:g}" for end in reading.lost_range)
            message = (
                f"its values run from {low} to {high}; give the source the `range` of all its "
                f"pictures, such as `range: [{low}, {high}]`, as `feedline init` does"
            )
            yield Finding("warning", "pictures that come out flat", message, reading.file)


def tiny_boxes(splits: Sequence[Split], size: Size) -> Iterator[Finding]:
    """Boxes that all but vanish when their images are fitted into `size`."""
    sides = [
        reading.box_sizes.min(1) * min(size[0] / reading.size[0], size[1] / reading.size[1])
        for split in splits
        for reading in split.readings
        if reading.box_sizes is not None and len(reading.box_sizes)
    ]
    if sides and (share := np.mean(np.concatenate(sides) < TINY_SIDE)) > TINY_SHARE:
        message = (
            f"At {size[0]} × {size[1]}, {share:.0%} of the boxes are under {TINY_SIDE} pixels "
            "across; raise `size`."
        )
        yield Finding("warning", "sizes too small for the boxes", message)


def _counts(splits: Sequence[Split]) -> Counter[int]:
    return Counter(label for s in splits for reading in s.readings for label in reading.labels)


def _spread(values: ArrayLike) -> dict[str, int] | None:
    if not np.size(values):
        return None
    ends = np.quantile(np.asarray(values), [0, 0.5, 1]).round().astype(int).tolist()
    return dict(zip(("min", "median", "max"), ends, strict=True))
