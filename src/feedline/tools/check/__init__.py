"""Finding what is wrong with a plan or its data before a run does."""

from collections.abc import Sequence

import numpy as np

from feedline.errors import listing
from feedline.loader.data import Data, open_data
from feedline.loader.plan_feed import PlanFeed
from feedline.plan.plan import Plan, resolved
from feedline.recipes.table import RECIPES
from feedline.sources.layouts import open_split
from feedline.sources.part import Part
from feedline.sources.source import STILL_KINDS
from feedline.tools.check.contents import Split, class_findings, copies, describe, tiny_boxes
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
    parts = [("train", part) for part in data.train] + [("val", part) for part in data.val]
    splits = _examine(parts, data, report, workers)
    report.findings += tiny_boxes(splits, done.validation.largest_size)
    feed = PlanFeed(plan, data, training=True)
    report.stages = stage_table(feed)
    rehearse(feed, report)
    return report


def check_dataset(dataset: Dataset, workers: int | None = None) -> Report:
    """All of its splits."""
    report, data = Report(dataset.task), Data()
    parts: list[tuple[str, Part]] = []
    names: list[str | None] = [*sorted(dataset.splits, key=lambda n: (n != "train", n != "val"))]
    for name in names or [None]:
        if name == "trainval" and "train" in names:  # it only repeats two others
            continue
        with report.catching(UNOPENED):
            source = open_split(dataset.layout, dataset.path, name, "train", {})
            new = [each for each in dict.fromkeys(source.classes) if each not in data.classes]
            if new and parts and parts[0][0] == "train":
                quoted = listing(f'"{each}"' for each in new)
                message = f"{quoted} is in {name} but not in train; add it, or `rename` it."
                report.findings.append(
                    Finding("error", "splits with classes of their own", message)
                )
            data.classes += new
            numbers = {each: number for number, each in enumerate(data.classes)}
            order = np.array([numbers[each] for each in source.classes], np.int64)
            parts.append((name or "train", Part(dataset.name, source, order)))
    if "test" in names and "val" not in names:
        data.hints.append("There is a test split but no val; use `split: test` or a `holdout`.")
    if parts:
        _examine(parts, data, report, workers)
    return report


def _examine(
    parts: Sequence[tuple[str, Part]], data: Data, report: Report, workers: int | None
) -> list[Split]:
    """Read every record, and add all that is wrong to the report."""
    stills = RECIPES[report.task].kind in STILL_KINDS
    outcomes = read_all([part for _, part in parts], stills, workers)
    splits = [
        Split(name, part, [each for each in found if isinstance(each, Reading)])
        for (name, part), found in zip(parts, outcomes, strict=True)
    ]
    report.sources = [describe(split, data.classes) for split in splits]
    findings = [
        *(each for found in outcomes for each in found if isinstance(each, Finding)),
        *copies(splits, data.classes),
        *(
            Finding("warning", note.kind, note.detail, note.file, note.line)
            for source in {id(part.source): part.source for _, part in parts}.values()
            for note in source.notes
        ),
        *(Finding("warning", "look-alike classes", text) for text in data.lookalike_classes()),
        *class_findings(splits, data.classes),
        *(Finding("warning", "gaps in validation", text) for text in data.hints),
    ]
    report.findings += findings
    return splits
