"""What the manual of each release shows still works.

Each folder here is a release's own, and is never edited. To add one:

    mkdir tests/releases/COMMIT
    git archive COMMIT README.md docs examples \\
        | tar -x -C tests/releases/COMMIT --exclude='*.png' --exclude=pictures
"""

import math
import shutil
from pathlib import Path

import pytest

import feedline as fl
from tests import manual
from tests.loader import example_runs

HERE = Path(__file__).parent
RELEASES = sorted(readme.parent for readme in HERE.glob("*/README.md"))
PAGES = [page for release in RELEASES for page in manual.pages(release)]
PLANS = sorted(HERE.glob("*/examples/*.yaml"))


def each(name, paths):
    assert paths
    return pytest.mark.parametrize(name, paths, ids=lambda path: path.relative_to(HERE).as_posix())


@each("page", PAGES)
def test_a_released_pages_examples_run_and_its_names_and_flags_exist(page, tmp_path):
    manual.check_names(page)
    manual.check_commands(page)
    with manual.working_in(tmp_path):
        manual.run_examples(page, tmp_path)


@each("plan", PLANS)
def test_a_released_plan_loads(plan):
    assert fl.Plan.load(plan).stages


@each("plan", [plan for plan in PLANS if plan.with_suffix(".py").exists()])
def test_a_released_plan_with_a_model_of_its_own_trains(plan, tmp_path):
    for file in (plan, plan.with_suffix(".py")):
        shutil.copy(file, tmp_path)
    brief = ["batch_size=2", "stages=[{steps: 1, size: 64}]", "model.pretrained=false"]
    lines = []
    with manual.working_in(tmp_path):
        fl.train(fl.Plan.load(plan.name, brief), workers=0, callback=lines.append)
    assert math.isfinite(next(line["loss"] for line in lines if "loss" in line))


@example_runs.needs_fork
@each("release", RELEASES)
def test_released_scripts_resume_exactly_on_two_ranks(release, tmp_path):
    scripts = example_runs.training_scripts(release)
    example_runs.run_on_two_ranks(scripts, tmp_path)
    for script in scripts:
        example_runs.assert_as_if_undisturbed(script, tmp_path)


@pytest.mark.parametrize(("owner", "name"), [(fl.Loader, "epochs"), (fl.Plan, "load")])
def test_a_name_that_is_gone_is_noticed(owner, name, tmp_path, monkeypatch):
    monkeypatch.delattr(owner, name)
    with manual.working_in(tmp_path), pytest.raises(AttributeError, match=name):
        manual.run_examples(HERE / "48a26a9" / "README.md", tmp_path)
