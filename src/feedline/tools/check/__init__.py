"""Finding what is wrong with a plan or its data before a run does."""

from collections.abc import Sequence

import numpy as np

from feedline.errors import listing
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.opening.data import Data, open_data
from feedline.loader.recipes.recipe import Recipe
from feedline.plan.plan import Plan, resolved
from feedline.plan.tasks import recipe_of
from feedline.sources.subset import SourceSubset
from feedline.tools.check.contents import (
    Split,
    class_findings,
    copies,
    describe,
    tiny_boxes,
    unused_keys,
)
from feedline.tools.check.findings import Finding, Report
from feedline.tools.check.reading import Reading, read_all
from feedline.tools.check.rehearsal import rehearse, stage_table
from feedline.tools.recognise import Dataset

UNOPENED = "sources that cannot be opened"


def check_plan(plan: Plan, workers: int | None = None) -> Report:
    """The data that the plan uses, and whether a run of it would get going."""
    done, data = resolved(plan), None
    report = Report(done.data)
    with report.catching(UNOPENED):
        data = open_data(plan)
    if data is None:
        return report
    if not data.val and not data.hints:
        data.hints.append("There is no validation data. Add `val:`, or give a source a `holdout`.")
    subsets = [("train", subset) for subset in data.train] + [
        ("val", subset) for subset in data.val
    ]
    splits = _examine(subsets, data, done.recipe, report, workers)
    report.findings += tiny_boxes(splits, done.validation.largest_size)
    builder = PlanBatchBuilder(plan, data, training=True)
    report.stages = stage_table(builder)
    rehearse(builder, report)
    return report


def check_dataset(dataset: Dataset, workers: int | None = None) -> Report:
    """All of its splits."""
    report, data = Report(dataset.task), Data()
    subsets: list[tuple[str, SourceSubset]] = []
    names: list[str | None] = [*sorted(dataset.splits, key=lambda n: (n != "train", n != "val"))]
    for name in names or [None]:
        if name == "trainval" and "train" in names:  # it only repeats two others
            continue
        with report.catching(UNOPENED):
            source, _ = dataset.open(name)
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
        _examine(subsets, data, recipe_of(dataset.task), report, workers)
    return report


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
        *copies(splits, data.classes),
        *(
            Finding("warning", note.kind, note.detail, note.file, note.line)
            for source in {id(subset.source): subset.source for _, subset in subsets}.values()
            for note in source.notes
        ),
        *(Finding("warning", "look-alike classes", text) for text in data.lookalike_classes()),
        *class_findings(splits, data.classes),
        *(Finding("warning", "gaps in validation", text) for text in data.hints),
    ]
    report.findings += findings
    return splits
