import csv
import json
import shutil

import numpy as np
import pytest

from tests.cli.running import COLOURS, TINY, feedline, write_plan
from tests.tasks.value_sets import keys_of, measured
from tests.training.processes import command, run_ranks


def figures(*arguments):
    done = feedline("eval", *arguments, "--json", "--workers", 0)
    assert done.status == 0, done.err
    return done.lines[0]


def rows_of(file):
    with file.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def plan(classifier, tmp_path):
    """One that starts from the weights of the trained run."""
    return write_plan(
        tmp_path / "plan.yaml", task="classify", train=str(classifier / "data"), batch_size=5,
        model={"weights": str(classifier / "run/model.safetensors")},
        stages={"steps": 1, "size": [32, 48]}, val_transforms=[{"center_crop": {"fraction": 0.8}}],
    )  # fmt: skip


def test_a_plan_is_measured_with_the_weights_it_starts_from(classifier, plan, tmp_path, caplog):
    assert figures(plan) == pytest.approx(figures(classifier / "run"), abs=1e-5)
    assert list(tmp_path.iterdir()) == [plan]
    done = feedline("eval", plan, "--json", "--workers", 0, "--set", f"model={json.dumps(TINY)}")
    assert done.lines[0]["accuracy"] < 1
    assert "random weights" in caplog.text


def test_a_run_s_own_plan_is_not_taken_for_its_trained_model_unsaid(classifier, caplog):
    feedline("eval", classifier / "run/plan.yaml", "--workers", 0)
    assert f"For the trained one: feedline eval {classifier / 'run'}" in caplog.text


def test_an_untrained_regressor_answers_in_the_units_of_its_data(tmp_path):
    plan = write_plan(tmp_path / "plan.yaml", **keys_of("regress"))
    found = figures(plan, "--csv", tmp_path / "a.csv")
    rows = rows_of(tmp_path / "a.csv")
    assert list(rows[0]) == ["id", "file", "truth/price", "truth/tiny", "price", "tiny"]
    errors = [float(row["price"]) - float(row["truth/price"]) for row in rows]
    assert np.abs(errors).mean() == pytest.approx(found["mae/price"], rel=1e-4)
    assert found["mae/price"] < np.mean([targets[0] for _, targets in measured()]) / 3


def test_other_data_may_lie_in_an_archive_at_a_signed_url(classifier, plan, website, tmp_path):
    archive = shutil.make_archive(tmp_path / "other", "zip", classifier, "data")
    url = website.upload(tmp_path / "other.zip")
    for model, data in ((plan, archive), (classifier / "run", f"{url}?key=a//secret")):
        found = figures(model, "--data", data, "--disk-cache", 0, "--csv", tmp_path / "a.csv")
        assert (found["samples"], found["accuracy"]) == (12, 1)
    assert rows_of(tmp_path / "a.csv")[0]["file"] == f"{url}/data/val/<b>red/0.png"


def test_the_table_has_each_record_once_on_any_number_of_ranks(classifier, plan, tmp_path):
    loss = figures(plan, "--csv", tmp_path / "1.csv")["loss"]
    arguments = "eval", plan, "--csv", tmp_path / "2.csv", "--workers=0", "--device=cpu"
    run_ranks(2, command, *arguments, logs=tmp_path)
    one, two = rows_of(tmp_path / "1.csv"), rows_of(tmp_path / "2.csv")
    assert list(one[0]) == ["id", "file", "label", "truth", *sorted(COLOURS)]
    files = sorted((classifier / "data/val").glob("*/*"))
    for rows in (one, two):
        assert [(row["file"], row["truth"]) for row in rows] == [
            (str(file), file.parent.name) for file in files
        ]
        assert len({row["id"] for row in rows}) == 12
        chances = [float(row[row["truth"]]) for row in rows]
        assert -np.log(chances).mean() == pytest.approx(loss, abs=1e-5)


def test_mistakes_say_what_to_do(classifier, detector, plan, tmp_path):
    for arguments, words in [
        ((plan, "--best"), "is a plan"),
        ((classifier / "run", "--set", "seed=1"), "--set changes a plan"),
        ((plan, "--range", 0, 9), "--range goes with --data"),
        ((plan, "--disk-cache", "lots"), "--disk-cache"),
        ((plan, "--csv", classifier / "data/val/no/0.png"), "would replace"),
        ((detector / "run", "--csv", tmp_path / "a.csv"), "leave out --csv"),
    ]:
        done = feedline("eval", *arguments)
        assert (done.status, done.out) == (2, "")
        assert words in done.err
