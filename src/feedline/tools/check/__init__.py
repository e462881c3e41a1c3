"""Finding what is wrong with a plan or its data before a run does."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from feedline.errors import listing
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.opening.data import Data, open_data
from feedline.loader.recipes.recipe import Recipe
from feedline.plan.plan import Plan, resolved
from feedline.plan.tasks import recipe_of
from feedline.sources.doubts import doubts
from feedline.sources.recognition import explanation
from feedline.sources.source import Layout
from feedline.sources.subset import SourceSubset
from feedline.system.machine import usable_cores
from feedline.tools.check.contents import (
    Split,
    class_findings,
    copies,
    describe,
    flat_pictures,
    tiny_boxes,
    unused_keys,
)
from feedline.tools.check.findings import Finding, Report
from feedline.tools.check.reading import Reading, read_all
from feedline.tools.check.rehearsal import rehearse, stage_table
from feedline.tools.recognise import Dataset
from feedline.tools.storage_cost import StorageCost, storage_cost

STORAGE_SECONDS = 3  # for which storage is timed
UNOPENED = "sources that cannot be opened"


def check_plan(plan: Plan, workers: int | None = None) -> Report:
    """The data that the plan uses, and whether a run of it would get going."""
    done, data = resolved(plan), None
    report = Report(done.data)
    with report.catching(UNOPENED):
        data = open_data(plan)
    if data is None:
        return report
    report.recognised = [
        f"{subset.name}: {explanation(type(subset.source), keys.path, keys.options)}"
        for subset, keys in zip(data.train, plan.train, strict=True)
        if keys.path and isinstance(subset.source, Layout)
    ]
    if not data.val and not data.hints:
        data.hints.append("There is no validation data. Add `val:`, or give a source a `holdout`.")
    subsets = [("train", subset) for subset in data.train] + [
        ("val", subset) for subset in data.val
    ]
    builder = PlanBatchBuilder(plan, data, training=True)
    # Before all is read, which fills the caches.
    cost = storage_cost(builder, builder.stream.timeline.spans[0], STORAGE_SECONDS)
    with data.storage.in_use():
        splits = _examine(subsets, data, builder.recipe, report, workers)
    report.findings += tiny_boxes(splits, done.validation.largest_size)
    if cost:
        report.storage = asdict(cost) | {"advice": _storage_advice(cost, splits, builder)}
    report.stages = stage_table(builder)
    rehearse(builder, report)
    return report


def check_dataset(dataset: Dataset, workers: int | None = None) -> Report:
    """All of its splits."""
    report, data = Report(dataset.task, [f"{dataset.name}: {dataset.why}"]), Data()
    subsets: list[tuple[str, SourceSubset]] = []
    names: list[str | None] = [*sorted(dataset.splits, key=lambda n: (n != "train", n != "val"))]
    for name in names or [None]:
        if name == "trainval" and "train" in names:  # it only repeats two others
            continue
        with report.catching(UNOPENED):
            source, _ = dataset.open(name)
            if group := getattr(source, "unused_columns", {}).get("group"):
                hint = f'The column "{group}" looks like a group. To keep each whole, give --group.'
                data.hints += [hint] * (hint not in data.hints)
            new = [each for each in dict.fromkeys(source.classes) if each not in data.classes]
            if new and subsets and subsets[0][0] == "train":
                quoted = listing(f'"{each}"' for each in new)
                message = f"{quoted} is in {name} but not in train; add it, or `rename` it."
                report.findings.append(
                    Finding("error", "splits with classes of their own", message)
                )
            data.classes += new
            numbers = {each: number for number, each in enumerate(data.classes)}
            order = np.array([numbers[each] for each in source.classes], np.int64)
            subsets.append((name or "train", SourceSubset(dataset.name, source, order)))
    if "test" in names and "val" not in names:
        data.hints.append("There is a test split but no val; use `split: test` or a `holdout`.")
    if subsets:
        recipe = recipe_of(dataset.task)
        with report.catching(UNOPENED):
            recipe = recipe.for_sources([subset for _, subset in subsets])
        _examine(subsets, data, recipe, report, workers)
    return report


def _storage_advice(
    cost: StorageCost, splits: Sequence[Split], builder: PlanBatchBuilder
) -> list[str]:
    readings = [reading for split in splits for reading in split.readings]
    if not (seconds := sum(reading.seconds for reading in readings)):
        return [cost.summary]
    span, cores = builder.stream.timeline.spans[0], usable_cores()
    files_per_sample = cost.requests / (span.epoch_steps * span.batch_size)
    decoding = cores * len(readings) / seconds / files_per_sample
    return [cost.summary, cost.verdict(decoding, f"decoding whole pictures on {cores} cores")]


def _doubts(subsets: Sequence[tuple[str, SourceSubset]], data: Data) -> list[str]:
    return doubts([subset for split, subset in subsets if split == subsets[0][0]], data.classes)


def _examine(
    subsets: Sequence[tuple[str, SourceSubset]],
    data: Data,
    recipe: Recipe,
    report: Report,
    workers: int | None,
) -> list[Split]:
    """Read every record, and add all that is wrong to the report."""
    outcomes = read_all([subset for _, subset in subsets], recipe, workers)
    splits = [
        Split(name, subset, [each for each in found if isinstance(each, Reading)])
        for (name, subset), found in zip(subsets, outcomes, strict=True)
    ]
    report.sources = [describe(split, data.classes) for split in splits]
    findings = [
        *(each for found in outcomes for each in found if isinstance(each, Finding)),
        *unused_keys(splits),
        *flat_pictures(splits),
        *(Finding("error", "labels that cannot be meant", text) for text in _doubts(subsets, data)),
        *copies(splits, data.classes),
        *(
            Finding("warning", note.kind, note.detail, note.file, note.line)
            for source in {id(subset.source): subset.source for _, subset in subsets}.values()
            for note in source.notes
        ),
        *(Finding("warning", "look-alike classes", text) for text in data.lookalike_classes()),
        *class_findings(splits, data.classes),
        *(Finding("warning", "gaps in validation", text) for text in data.hints),
        *(Finding("warning", "remarks on the labels", text) for text in recipe.remarks),
    ]
    report.findings += findings
    return splits
