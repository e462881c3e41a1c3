"""The examples in the README and the docs run as they are written."""

import logging
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

import feedline as fl
from feedline.cli.main import app
from feedline.system.yamlfile import dump_yaml, parse_yaml
from tests.media.video_files import moving_frames, write_video
from tests.sources.scene_files import make_scene, write_nerf
from tests.sources.still_files import voc_xml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BASE = {"task": "classify", "train": ["data/flowers", "data/garden"], "stages": [{"epochs": 1}]}
PLAN = """\
task: classify
batch_size: 4
train: [data/flowers]
stages: [{name: main, epochs: 1, size: 32}, {name: finish, epochs: 1}]
model: test_resnet
"""
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_data(folder):
    rng = np.random.default_rng(0)

    def photo(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (50, 100, 3), np.uint8)).save(file)

    for place in ("flowers/train", "flowers/val", "garden"):
        for name in ("daisy", "roses", "tulips"):
            for number in range(4):
                photo(folder / place / name / f"{number}.jpg")
    (folder / "bccd/Annotations").mkdir(parents=True)
    (folder / "bccd/ImageSets/Main").mkdir(parents=True)
    for split, names in (("train", "abcd"), ("val", "ef")):
        (folder / f"bccd/ImageSets/Main/{split}.txt").write_text("\n".join(names))
        for name in names:
            photo(folder / f"bccd/JPEGImages/{name}.jpg")
            text = voc_xml(("RBC", 11, 6, 40, 45), filename=f"{name}.jpg")
            (folder / f"bccd/Annotations/{name}.xml").write_text(text)
    for number in range(3):
        write_video(folder / f"videos/{number}.mp4", moving_frames(12, seed=number))
        write_nerf(folder / "scenes", make_scene(12, seed=number), f"room{number}")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A working directory with the data that examples name. What they import is forgotten."""
    write_data(tmp_path / "data")
    (tmp_path / "plan.yaml").write_text(PLAN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(logging, "basicConfig", lambda **settings: None)
    yield tmp_path
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@each_page
def test_python_examples_run_and_plans_load(page, scratch):
    namespace, plans = {"__name__": "example"}, []
    for number, (language, text) in enumerate(blocks(page)):
        named = re.match(r"# ([\w/]+\.(py|yaml))\n", text)
        if named:
            (scratch / named[1]).write_text(text)
        elif language == "python":
            exec(compile(text, f"{page.name}, block {number}", "exec"), namespace)
        if language == "yaml":
            keys = parse_yaml(text, page.name)
            plans.append(scratch / f"block{number}.yaml")
            plans[-1].write_text(dump_yaml(BASE | keys))
    assert all(fl.Plan.load(plan).stages for plan in plans)


@each_page
def test_commands_use_flags_that_exist(page):
    commands = typer.main.get_command(app).commands
    text = "".join(text for language, text in blocks(page) if language in ("sh", "bash", "console"))
    for line in re.findall(r"(?:^|-m |\$ )feedline ([a-z].*)", text.replace("\\\n", " "), re.M):
        name, *words = shlex.split(line, comments=True)
        known = {
            flag for option in commands[name].params for flag in option.opts + option.secondary_opts
        }
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"
