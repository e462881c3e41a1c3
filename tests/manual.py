"""Running the examples of a manual: today's, or that of a release."""

import contextlib
import logging
import re
import shlex
import shutil
import subprocess
import sys
from operator import attrgetter

import numpy as np
import pytest
import typer
from PIL import Image

import feedline as fl
from feedline.cli.main import app
from feedline.system.yamlfile import dump_yaml, parse_yaml
from feedline.tools.demo import write_demo
from tests.cli.running import feedline
from tests.media.video_files import moving_frames, write_video
from tests.sources.scene_files import make_scene, write_nerf
from tests.sources.still_files import voc_xml

BASE = {"task": "classify", "train": ["data/flowers", "data/garden"], "stages": [{"epochs": 1}]}
PLAN = """\
task: classify
batch_size: 4
train: [data/flowers]
stages: [{name: main, epochs: 1, size: 32}, {name: finish, epochs: 1}]
model: test_resnet
"""
# For a task's page in the guide: the parts of its demo that stand for `my-data`, and are in `new`.
GUIDE_DATA = {
    "classify": ("day", "day/val/star/000.jpg"),
    "multilabel": (".", "images/000.jpg"),
    "regress": (".", "images/000.jpg"),
    "classify_video": ("frames", "films/val/star/00.mp4"),
    "detect": ("day", "day/val/images/000.jpg"),
    "instances": ("shapes", "shapes/val/images/000.jpg"),
    "pose": ("arrows", "arrows/val/images/000.jpg"),
    "segment": ("day", "day/val/images/000.jpg"),
    "unlabelled": ("shapes", "shapes/000.jpg"),
    "inpaint": ("frames", "films/00.mp4"),
    "views": ("photos", "photos/00"),
}


def pages(root):
    return [root / "README.md", *sorted(root.glob("docs/**/*.md"))]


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
    (folder / "roads/masks").mkdir(parents=True)
    for number in range(5):
        photo(folder / f"roads/images/{number}.jpg")
        mask = rng.integers(0, 3, (50, 100), np.uint8)
        Image.fromarray(mask).save(folder / f"roads/masks/{number}.png")
    for number in range(3):
        write_video(folder / f"videos/{number}.mp4", moving_frames(12, seed=number))
        write_nerf(folder / "scenes", make_scene(12, seed=number), f"room{number}")


@contextlib.contextmanager
def working_in(folder):
    """A working directory with the data that examples name. What they import is forgotten."""
    write_data(folder / "data")
    (folder / "plan.yaml").write_text(PLAN)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setattr(logging, "basicConfig", lambda **settings: None)
        try:
            yield
        finally:
            for file in folder.glob("*.py"):
                sys.modules.pop(file.stem, None)


def run_examples(page, scratch):
    """Run its Python blocks and load its plans, within `working_in(scratch)`.

    In the guide, its commands are run too. Gives the Python blocks' variables.
    """
    namespace, plans = {"__name__": "example"}, []
    if is_guide := page.parent.name == "guide":
        (scratch / "plan.yaml").unlink()
    for number, (language, text) in enumerate(blocks(page)):
        named = re.match(r"# ([\w/]+\.(py|yaml))\n", text)
        if named:
            (scratch / named[1]).write_text(text)
        elif language == "python":
            exec(compile(text, f"{page.name}, block {number}", "exec"), namespace)
        elif language == "sh" and is_guide:
            for line in text.splitlines():
                run_briefly(shlex.split(line, comments=True), page.stem, scratch)
        if language == "yaml":
            keys = parse_yaml(text, page.name)
            plans.append(scratch / f"block{number}.yaml")
            plans[-1].write_text(dump_yaml(BASE | keys))
    assert all(fl.Plan.load(plan).stages for plan in plans)
    return namespace


def run_briefly(words, page, scratch):
    """A line of the guide. `train` takes one step offline, and `demo` only writes its data."""
    match words:
        case ["pip" | "make", *_]:
            pass
        case ["cp", *_]:
            subprocess.run(words, check=True)
        case ["feedline", "demo"]:
            write_demo("classify", scratch / "feedline-demo")
        case ["feedline", "demo", "--task", task]:
            demo = write_demo(task, scratch / "feedline-demo").parent
            data, new = (demo / part for part in GUIDE_DATA[task])
            shutil.copytree(data, scratch / "my-data")
            (scratch / "new").mkdir()
            shutil.move(new, scratch / "new")
        case ["feedline", command, *rest]:
            crops = ", crops: {views: {count: 2}}" * (page == "unlabelled")
            brief = [f"stages=[{{steps: 1, size: 32{crops}}}]", "batch_size=4"]
            brief += ["model.pretrained=false"]
            rest += [f"--set={each}" for each in brief] * (command == "train")
            rest += ["--workers=0"] * (command in ("check", "train", "predict"))
            rest += ["--device=cpu"] * (command in ("init", "train"))
            outcome = feedline(command, *rest)
            assert outcome.status == 0, outcome.err + outcome.out
        case _:
            pytest.fail(f"There is no way to run {words}.")


def check_commands(page):
    commands = typer.main.get_command(app).commands
    text = "".join(text for language, text in blocks(page) if language in ("sh", "bash", "console"))
    for line in re.findall(r"(?:^|-m |\$ )feedline ([a-z].*)", text.replace("\\\n", " "), re.M):
        name, *words = shlex.split(line, comments=True)
        known = {
            flag for option in commands[name].params for flag in option.opts + option.secondary_opts
        }
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


def check_names(page):
    """Also those that only its text mentions."""
    for name in re.findall(r"\bfl\.(\w+(?:\.\w+)*)", page.read_text("utf-8")):
        attrgetter(name)(fl)
