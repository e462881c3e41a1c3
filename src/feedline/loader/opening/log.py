"""What a training loader says when it opens."""

import logging
import warnings
from collections import Counter
from itertools import groupby

from feedline.errors import LeakWarning
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.opening.data import Data
from feedline.loader.workers.place import Place
from feedline.order.stream import TrainingStream
from feedline.order.timeline import Timeline
from feedline.sources.doubts import doubts

log = logging.getLogger("feedline")


def leak_message(data: Data) -> str | None:
    if not (leaked := data.leaked_files):
        return None
    return (
        f"{len(leaked):,} of {sum(map(len, data.val)):,} validation files are ALSO TRAINING FILES, "
        f"such as {leaked[0]}. Validation figures will be too good. Use separate data under "
        "`val:`, or a `holdout`."
    )


def log_place(place: Place, timeline: Timeline) -> None:
    _, world_size, workers = place
    sizes = (size for size, _ in groupby(span.batch_size for span in timeline.spans))
    log.info(
        "Ranks: %d, with %d workers each. Batch size: %s",
        world_size,
        workers,
        " then ".join(f"{size} ({size / world_size:.4g} per rank)" for size in sizes),
    )


def log_data(builder: PlanBatchBuilder) -> None:
    data = builder.data
    assert isinstance(builder.stream, TrainingStream)
    validation: Counter[str] = Counter()
    for subset in data.val:
        validation[subset.name] += len(subset)
    for number, subset in enumerate(data.train):
        shares = [f"{mix.shares[number] / sum(mix.shares):.0%}" for mix in builder.stream.mixes]
        log.info(
            "Source %s: %s training and %s validation records, share %s, opened in %.2f s",
            subset.name,
            f"{len(subset):,}",
            f"{validation.pop(subset.name, 0):,}",
            " then ".join(shares) if len(set(shares)) > 1 else shares[0],
            data.seconds[subset.name],
        )
    for name, count in validation.items():
        log.info(
            "Source %s: %s validation records, opened in %.2f s",
            name,
            f"{count:,}",
            data.seconds[name],
        )
    for (name, kind), count in Counter((name, note.kind) for name, note in data.notes()).items():
        log.warning("Source %s: %s %s; `feedline check` lists them.", name, f"{count:,}", kind)
    messages = [*doubts(data.train, data.classes), *data.lookalike_classes(), *data.hints]
    for message in (*messages, *builder.recipe.remarks):
        log.warning("%s", message)
    if leak := leak_message(data):
        warnings.warn(leak, LeakWarning, stacklevel=4)
