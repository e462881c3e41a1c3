"""Runs' folders as the trainer writes them, with figures made up, and their pages taken apart."""

import json
from html.parser import HTMLParser

import numpy as np

from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.opening.data import open_data
from feedline.plan.plan import resolved_yaml
from feedline.report.page import Report
from feedline.tasks.classify.scores import Answers, class_scores
from tests.report import plans


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts = [], []
        self.html = (folder / "report.html").read_text("utf-8")
        self.feed(self.html)
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


def train_line(step, loss=1.0, worst=None, stage="first"):
    return {
        "kind": "train", "step": step, "epoch": 0, "stage": stage, "loss": loss, "samples": 40,
        "samples_per_second": 100.0, "data_wait": 0.1, "lr": 1e-3,
        "worst_loss": worst or loss, "worst_step": step - 3,
    }  # fmt: skip


def write_log(folder, lines, figures=None, details=None):
    folder.mkdir(parents=True, exist_ok=True)
    if figures:
        line = {"kind": "val", "step": 39, "stage": "first", "loss": 1.5, "samples": 6, **figures}
        lines = [*lines, line]
        (folder / "validation.json").write_text(json.dumps({"figures": line, **details}))
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def scores(labels, guesses, classes, ids):
    count = len(labels)
    said = (labels, guesses, [True] * count, [0.9] * count, ids)
    return class_scores([Answers(*map(np.array, said))], classes)


def made_up_run(task, root, **keys):
    """Gives the run's folder and its report, not yet written. The loss jumps at step 26."""
    plan = getattr(plans, task)(root, **keys)
    builder = PlanBatchBuilder(plan, open_data(plan), training=True)
    val = builder.data.val[0]
    ids = [val.id(index) for index in range(len(val))]
    if task == "classify":
        figures, details = scores(val.labels, val.labels[::-1], builder.classes, ids)
    elif task == "detect":
        figures = {"ap": 0.4, f"ap/{plans.BOLD}": 0.4}
        found = {"boxes": [[0, 0, 9, 9]], "scores": [0.5], "labels": [plans.BOLD]}
        details = {
            "classes": {plans.BOLD: {"ap": 0.4, "ap50": 0.6}},
            "curves": {plans.BOLD: [1, 0.5, 0], "$x$": [1, 1, 0]},
            "mistakes": [{"id": id_, "missed": 1, "false": 1, **found} for id_ in ids],
        }
    else:
        figures = {"psnr": 25.0, "ssim": 0.8}
        details = {"records": dict.fromkeys(ids, figures)}
    names = [stage.name for stage in builder.stages]
    lines = [
        train_line(step, worst=7.0 if step == 29 else None, stage=names[-(step > 19)])
        for step in range(9, 40, 10)
    ]
    write_log(folder := root / "it's a run", lines, figures, details)
    (folder / "plan.yaml").write_text(resolved_yaml(plan), "utf-8")
    return folder, Report(folder, builder)
