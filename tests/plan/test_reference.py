"""The docs list every key and every transform's setting, and none that is gone."""

import dataclasses
import re
from pathlib import Path

import pytest

import feedline as fl
from feedline.plan.plan import Plan
from feedline.plan.source import SourceKeys
from feedline.plan.stage import MultiScale, StageKeys
from feedline.plan.tasks import recipe_of
from feedline.plan.training import ModelKeys, OptimizerKeys, ScheduleKeys

DOCS = Path(__file__).parents[2] / "docs"
SECTIONS = {
    "Top level": Plan,
    "Sources": SourceKeys,
    "Stages": StageKeys,
    "Multi-scale": MultiScale,
    "Model": ModelKeys,
    "Optimizer": OptimizerKeys,
    "Schedule": ScheduleKeys,
}


def rows(text):
    """{the name in a table's first column: its second column}"""
    return dict(re.findall(r"^\| `(\w+)` \|([^|]*)\|", text, re.MULTILINE))


@pytest.mark.parametrize("heading", SECTIONS)
def test_the_reference_has_exactly_the_plans_keys(heading):
    section = (DOCS / "plan.md").read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    assert rows(section).keys() == SECTIONS[heading].model_fields.keys()


def test_the_transforms_are_listed_with_their_settings():
    listed = rows((DOCS / "transforms.md").read_text("utf-8"))
    assert {name: re.findall(r"`(\w+)`", settings) for name, settings in listed.items()} == {
        name: [field.name for field in dataclasses.fields(kind)]
        for name, kind in recipe_of("classify").transforms.items()
    }


@pytest.mark.parametrize("name", ["Task", "Target", "PixelTarget", "ImageRecipe"])
def test_the_extension_points_that_are_listed_exist_and_a_tasks_are_all_listed(name):
    section = (DOCS / "extending.md").read_text("utf-8").split(f"\n### {name}\n")[1].split("\n#")[0]
    listed = set(re.findall(r"`(\w+)", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE))))
    members = {each for each in dir(getattr(fl, name)) if not each.startswith("_")}
    assert listed
    assert listed == members if name == "Task" else listed <= members
