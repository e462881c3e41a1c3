"""Noticing that a split that should be held out is among the training sources."""

import re
import warnings

from feedline.errors import LeakWarning, listing
from feedline.loader.building.builder import BatchBuilder
from feedline.order.stream import TrainingStream

_HELD_OUT = {"val", "valid", "validation", "test", "testing", "dev", "eval", "holdout", "heldout"}
_TRAINING = {"train", "training"}


def warn_of_held_out_names(builder: BatchBuilder) -> None:
    """Such as "test" or "val2017"; beside a training split, also "validation_matched"."""
    if not isinstance(builder.stream, TrainingStream):
        return
    words = [set(re.findall(r"[^\W\d_]+", source.name.lower())) for source in builder.sources]
    are_splits = any(each & _TRAINING for each in words)
    names = [
        f'"{source.name}"'
        for number, (source, its) in enumerate(zip(builder.sources, words, strict=True))
        if its & _HELD_OUT
        and (len(its) == 1 or (are_splits and not its & _TRAINING))
        and any(mix.shares[number] for mix in builder.stream.mixes)
    ]
    if names:
        warnings.warn(
            f"The loader TRAINS ON {listing(names)}, which by its name is held-out data. Figures "
            "measured on it will be too good. Give only the training split, such as "
            '`datasets["train"]`; or, if this is meant, another name.',
            LeakWarning,
            stacklevel=4,
        )
