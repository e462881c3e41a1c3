"""Exact evaluation: every record once, on any number of ranks, changing no training state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import torch
from torch import nn

from feedline.errors import FeedlineError
from feedline.loader.loader import Loader, builder_of
from feedline.loader.recipes.batch import Batch, sample_count, take
from feedline.loader.workers.transfer import Transfer
from feedline.order.stream import TrainingStream
from feedline.plan.training import TrainingKeys
from feedline.training.generators import forked_generators
from feedline.training.ranks.fetching import END, Fetcher
from feedline.training.ranks.group import Group
from feedline.training.step import autocast, compute_dtype
from feedline.training.task import Summary, Task


def evaluate(
    model: nn.Module,
    task: Task,
    data: Iterable[Any],
    group: Group,
    keys: TrainingKeys,
    fetcher: Fetcher,
) -> Summary:
    """The same summary on every rank."""
    if isinstance(data, Loader) and isinstance(builder_of(data).stream, TrainingStream):
        raise FeedlineError('Evaluation needs a loader made with split="val".')
    modes = {module: module.training for module in model.modules()}
    transfer, dtype = Transfer(group.device), compute_dtype(keys.precision, group.device)
    seen: list[tuple[str, int, Any]] = []
    try:
        with (
            group.in_step(),
            fetcher.running(),
            torch.no_grad(),
            forked_generators(group.device),
            group.same_statistics(model),
        ):
            model.eval()
            batches = iter(data)
            # Ranks keep step, though some have fewer batches, so that all can stop together.
            while (fetched := fetcher.next(batches)).some:
                if fetched.batch is END:
                    continue
                for source, part in _parts(transfer(fetched.batch), keys.micro_batch):
                    with autocast(group.device, dtype):
                        seen.append((source, sample_count(part), task.observe(model, part)))
    finally:
        for module, training in modes.items():
            module.training = training
    shares = group.gather((seen, data.skipped if isinstance(data, Loader) else 0))
    return _summarise(
        task, [each for share, _ in shares for each in share], sum(n for _, n in shares)
    )


def _parts(batch: Any, most: int | None) -> Iterator[tuple[str, Any]]:
    """The batch in pieces of one source each, and of at most `most` samples."""
    runs = [("", sample_count(batch))]
    if isinstance(batch, Batch):
        names = (id_.partition(":")[0] for id_ in batch.ids)
        runs = [(name, len(list(run))) for name, run in groupby(names)]
    end = 0
    for source, length in runs:
        start, end = end, end + length
        for first in range(start, end, most or length):
            yield source, take(batch, slice(first, min(first + (most or length), end)))


def _summarise(task: Task, seen: list[tuple[str, int, Any]], skipped: int) -> Summary:
    if not seen:
        raise FeedlineError(f"The validation data gave no samples ({skipped} bad records skipped).")

    def summary(entries: list[tuple[str, int, Any]]) -> Summary:
        figures, details = task.summarise([observation for _, _, observation in entries])
        samples = figures.get("samples", sum(count for _, count, _ in entries))
        # Plain numbers, since a checkpoint holds them.
        plain = {name: v if isinstance(v, int) else float(v) for name, v in figures.items()}
        return Summary(plain | {"samples": int(samples)}, details)

    by_source = defaultdict(list)
    for entry in seen:
        by_source[entry[0]].append(entry)
    figures, details = summary(seen)
    if skipped:
        figures["skipped"] = skipped
    if len(by_source) > 1:
        for source, entries in by_source.items():
            figures |= {
                f"{source}/{name}": value for name, value in summary(entries).figures.items()
            }
    return Summary(figures, details)
