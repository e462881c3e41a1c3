"""A loader's saved state: the step, and enough about the stream to refuse a different one.

The state describes only what decided the batches before its step. So a plan may be lengthened or
given more stages, and its data may move, and the state still fits. Taking one never touches the
data's disk.
"""

import json
import logging
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, listing
from feedline.loader.building.builder import BatchBuilder
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.order.hashing import key_of
from feedline.order.stream import TrainingStream
from feedline.plan.values import with_text_keys

log = logging.getLogger("feedline")

FORMAT = 2
_DIGESTS = ("file names", "annotations", "classes")
_SIZES, _SIZES_IN_FORMAT_1 = "file sizes", "file contents"


def state_of(builder: BatchBuilder, step: int) -> dict[str, Any]:
    return {"format": FORMAT, "step": step, "stream": _describe(builder, step)}


def step_of(state: Any, builder: BatchBuilder, bad: Collection[str] | None = None) -> int:
    """The state's step, if `builder` would have served the same batches up to there.

    `bad` are the ids of the records that any rank found bad, if that is known.
    """
    match state:
        case {"format": int(version)} if version > FORMAT:
            raise FeedlineError(f"The state has format {version}, which needs a newer feedline.")
        case {"format": int(), "step": int(step), "stream": {**stream}} if step >= 0:
            steps = builder.stream.timeline.steps
        case _:
            raise FeedlineError(
                "This is not a feedline loader's state; that comes from state_dict()."
            )
    if ("split" in stream) == isinstance(builder.stream, TrainingStream):
        raise FeedlineError("A training loader and a validation loader cannot share a state.")
    changes = list(_differences(stream, _describe(builder, min(step, steps or step)), ""))
    if steps is not None and step > steps and isinstance(builder.stream, TrainingStream):
        changes.append(f"the plan now has {steps:,} steps, but {step:,} were served")
    # Which files came first follows from all the rest, so they are compared only if that is equal.
    changes = changes or list(_changed_files(stream, builder, step, bad))
    if changes:
        raise FeedlineError(
            f"The batches before step {step:,} would not be the same: {'; '.join(changes)}."
        )
    return step


def _describe(builder: BatchBuilder, step: int) -> dict[str, Any]:
    stream = builder.stream
    if not isinstance(stream, TrainingStream):
        return {"split": "val"}
    served = stream.served(step)
    begun = range(stream.timeline.stage(max(step - 1, 0)) + 1)
    stages = {}
    for number in begun:
        span, shares = stream.timeline.spans[number], stream.mixes[number].shares
        stages[f"stages[{number}]"] = {
            "first step": span.first_step,
            "batch_size": span.batch_size,
            "steps per epoch": span.epoch_steps,
            # A list, since the order of the sources decides how they are interleaved.
            "mix": [
                f"{s.name}: {share}"
                for s, share in zip(builder.sources, shares, strict=True)
                if share
            ],
            **builder.describe_stage(number),
        }
    sources = {
        f'source "{source.name}"': builder.describe_source(number, served[number])
        for number, source in enumerate(builder.sources)
        if any(stream.mixes[stage].shares[number] for stage in begun)
    }
    description = {
        "seed": builder.seed,
        "classes": f"{key_of(*builder.classes):016x}",
        **sources,
        **stages,
    }
    return json.loads(json.dumps(with_text_keys(description), default=_plain))


def _plain(value: Any) -> Any:
    """An array's or a tensor's numbers. Other objects have no form that lasts between runs."""
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


def _changed_files(
    stream: Mapping[Any, Any], builder: BatchBuilder, step: int, bad: Collection[str] | None
) -> Iterator[str]:
    """A bad file may be mended. Where the bad ones are not known, so may any few files."""
    if not (isinstance(builder, PlanBatchBuilder) and isinstance(builder.stream, TrainingStream)):
        return
    for number, served in enumerate(builder.stream.served(step)):
        source, sizes = builder.sources[number], builder.file_sizes[number]
        name = f'source "{source.name}"'
        stored = stream.get(name, {})
        if _SIZES_IN_FORMAT_1 in stored:
            if stored[_SIZES_IN_FORMAT_1] != sizes.format_1_digest(served):
                yield (
                    f"{name}: its file contents changed, or files are missing (a state of format 1 "
                    "does not tell which; put them back, resume, and change them afterwards)"
                )
            continue
        changed, compared = sizes.changed(str(stored.get(_SIZES, "")))
        files = [file for n, file in changed.items() if builder.id(number, n) not in (bad or ())]
        many = len(files) > max(5, compared // 10) or len(files) == compared > 1
        if many or (files and bad is not None):
            yield (
                f"{name}: its file contents changed in {len(files)} of the {compared} files that "
                f"were compared ({listing(files, 3)})"
            )
        elif changed:
            log.warning(
                "Source %s: %s changed since being served. Going on with the new contents.",
                source.name,
                listing(changed.values()),
            )


def _differences(old: Any, new: Any, where: str) -> Iterator[str]:
    for key in {**old, **new}:
        before, now = old.get(key), new.get(key)
        name = f"{where}{key}"
        if key in (_SIZES, _SIZES_IN_FORMAT_1) or (key == "args" and _only_moved(before, now)):
            continue
        if before == now or repr(before) == repr(now):  # NaN does not equal itself
            continue
        if not where and isinstance(before, dict) and isinstance(now, dict):
            yield from _differences(before, now, f"{key}." if key.endswith("]") else f"{key}: its ")
        elif not where and None in (before, now):
            yield f"{name} would {'' if before is None else 'not '}have been in use by then"
        elif key in _DIGESTS:
            yield f"{name} changed"
        else:
            yield f"{name} was {_shown(before)} and is now {_shown(now)}"


def _only_moved(before: Any, now: Any) -> bool:
    """Whether a dataset's arguments differ only in paths whose data has moved."""
    match before, now:
        case dict(), dict() if before.keys() == now.keys():
            return all(_only_moved(before[key], now[key]) for key in before)
        case list(), list() if len(before) == len(now):
            return all(map(_only_moved, before, now))
        case str(), str() if before != now:
            old, new = (os.path.expanduser(path) for path in (before, now))  # noqa: PTH111
            exists = os.path.exists  # `Path.exists` raises on text too long to be a path
            return exists(new) and (not exists(old) or Path(old).samefile(new))
    return bool(before == now)


def _shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False).replace('"', "")
