import json
import logging
import random
import re
import shlex

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import feedline as fl
from feedline.cli.main import app
from feedline.report import galleries
from feedline.report.page import Report
from tests.report import plans
from tests.report.runs import Page, made_up_run, scores, train_line, write_log


def final_page(task, root, **keys):
    folder, report = made_up_run(task, root, **keys)
    report.update(final=True)
    return Page(folder)


@pytest.mark.parametrize(
    ("task", "pictures", "words"),
    [
        ("classify", 4 + 2 * 4, ["Confusion", "33.3%", "$x$, taken for čaj (90%)", "<i>last"]),
        ("detect", 2 + 2, ["Precision and recall", "40.0%", "1 missed, 1 false"]),
        ("inpaint", 2 + 1, ["25.00 dB", "in holes"]),
        ("views", 1 + 1, ["25.00 dB", "3 views"]),
    ],
)
def test_the_page_is_whole_and_refers_to_nothing_outside(tmp_path, caplog, task, pictures, words):
    page = final_page(task, tmp_path)
    assert not caplog.records
    assert page.count("img") == pictures
    for word in [*words, "finished after 40 steps", "Learning rate", "Time waiting for data"]:
        assert word in page.text
    links = [v for _, each in page.tags for k, v in each.items() if re.search("src|href", k)]
    assert all(link.startswith("data:") for link in links)
    assert not re.search(r"<script|url\(|@import|https?:", page.html)


@pytest.mark.parametrize("task", ["classify", "detect"])
def test_class_names_are_text(tmp_path, task):
    page = final_page(task, tmp_path)
    assert {plans.BOLD, "$x$"} <= set(page.texts)
    assert plans.BOLD not in page.html
    assert not page.count("i")


def test_the_weakest_videos_are_pictured_by_their_first_clips(tmp_path):
    folder, report = made_up_run("inpaint", tmp_path)
    details = json.loads((folder / "validation.json").read_text())
    first, second = details["records"]
    details["records"][second]["psnr"] = 10.0
    (folder / "validation.json").write_text(json.dumps(details))
    report.update(final=True)
    assert re.findall("<small>(data:.)</small>", Page(folder).html)[:2] == [second, first]


def test_a_spike_s_command_draws_its_batch(tmp_path, monkeypatch):
    (command,) = (t for t in final_page("classify", tmp_path).texts if t.startswith("feedline "))
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, shlex.split(command)[1:])
    assert result.output.startswith("Step 26 ")
    assert (tmp_path / "step-26.png").exists()


def test_a_leak_is_the_first_thing_on_the_page(tmp_path):
    assert "ALSO TRAINING" not in final_page("classify", tmp_path).text
    leaky = {"path": tmp_path / "data", "split": "train", "rename": {"bold": plans.BOLD}}
    text = final_page("classify", tmp_path, val=leaky).text
    assert text.index("12 of 12 validation files are ALSO TRAINING") < text.index("Accuracy")


def test_a_thousand_classes_are_all_listed_but_the_matrix_is_small(tmp_path):
    labels = np.arange(3000) % 1000
    guesses = np.where(labels % 10, labels, labels + 1)
    guesses[1:1000:10] += 1
    names = [f"class {number}" for number in range(1000)]
    write_log(tmp_path, [train_line(39)], *scores(labels, guesses, names, [""] * 3000))
    Report(tmp_path, None).update(final=True)
    page = Page(tmp_path)
    assert {*names, "class 0 → class 1"} <= set(page.texts)
    assert "class 1 → class 2" not in page.texts
    assert len(page.html) < 300_000


def test_a_page_can_be_written_before_anything_is_logged(tmp_path):
    Report(tmp_path, None).update(final=False)
    assert "0 steps so far" in Page(tmp_path).text


def test_figures_that_are_not_finite_leave_gaps(tmp_path, caplog):
    write_log(tmp_path, [train_line(9), train_line(19, None)], {"loss": None, "mae": None}, {})
    Report(tmp_path, None).update(final=True)
    assert "not finite" in Page(tmp_path).text
    assert not caplog.records


def test_updates_wait_until_they_are_cheap_except_the_last(tmp_path, monkeypatch):
    now = [0.0]

    def write(self, final):
        written.append(now[0])
        now[0] += 1

    monkeypatch.setattr("feedline.report.page.monotonic", lambda: now[0])
    monkeypatch.setattr(Report, "_write", write)
    report, written = Report(tmp_path, None), []
    for now[0], final in [(0, False), (99, False), (100, False), (102, False), (103, True)]:
        report.update(final)
    assert written == [0, 100, 103]


def test_a_failure_to_draw_is_logged_once_and_spares_the_rest(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(galleries, "cards", lambda *_: 1 / 0)
    folder, report = made_up_run("classify", tmp_path)
    report.update(final=True)
    report.update(final=True)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "Confusion" in Page(folder).text


def noisy(record, rng):
    random.random(), np.random.rand(), torch.rand(1)  # noqa: NPY002
    return record


def test_drawing_disturbs_no_generator_and_reports_no_bad_record(tmp_path, caplog):
    def states():
        numpy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist()

    stage = {"steps": 40, "size": 16, "transforms": [f"{__name__}:noisy"]}
    folder, report = made_up_run("classify", tmp_path, stages=stage, batch_size=8)
    for file in tmp_path.glob("data/train/*/train0.png"):
        file.write_bytes(b"not a picture")
    before = states()
    report.update(final=True)
    assert states() == before
    assert not caplog.records
    assert Page(folder).count("img") == 4 + 8


def test_training_leaves_a_page_with_its_figures(tmp_path):
    plan = plans.classify(tmp_path, model="test_resnet", stages={"steps": 3, "size": 16})
    figures = fl.train(plan, out=tmp_path / "run", workers=0, cache=0)
    page = Page(tmp_path / "run")
    assert page.texts[page.texts.index("Accuracy") + 1] == f"{figures['accuracy']:.1%}"
    mistakes = json.loads((tmp_path / "run" / "validation.json").read_text())["mistakes"]
    assert page.count("img") == 4 + len(mistakes)


def test_an_error_s_best_is_its_lowest(tmp_path):
    earlier = {"kind": "val", "step": 9, "stage": "first", "loss": 2.0, "depth_error": 3.0}
    write_log(tmp_path, [train_line(9), earlier, train_line(39)], {"depth_error": 4.0}, {})
    Report(tmp_path, None).update(final=True)
    assert "lowest 3.00, after 10 steps" in Page(tmp_path).text
