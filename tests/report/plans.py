"""A tiny plan of each task, on files made here."""

from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

import feedline as fl
from tests.media.video_files import moving_frames, write_flo, write_frames
from tests.sources.scene_files import make_scene, write_lyra
from tests.sources.still_files import voc_xml, write

#: Each class has one colour. A folder's name cannot hold the slash, so it is renamed.
COLOURS = {"bold": (200, 30, 30), "$x$": (30, 200, 30), "čaj": (30, 30, 200)}
BOLD = "<b>x</b>"


def classify(root, **keys):
    for name, colour in COLOURS.items():
        for split, count in (("train", 4), ("val", 2)):
            (folder := root / "data" / split / name).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                Image.new("RGB", (40, 30), colour).save(folder / f"{split}{number}.png")
    stages = [
        {"name": "first", "steps": 20, "size": 16, "transforms": ["resize", "cutmix"]},
        {"name": "<i>last", "steps": 20, "size": 24, "transforms": ["resize"]},
    ]
    source = {"path": root / "data", "rename": {"bold": BOLD}}
    return fl.Plan(
        **{"task": "classify", "batch_size": 4, "train": source, "stages": stages} | keys
    )


def detect(root):
    """Each image is 100 × 50, with one box from (10, 5) to (60, 45)."""
    for name in "abcd":
        xml = voc_xml((escape(BOLD), 11, 6, 60, 45), filename=f"{name}.jpg")
        write(root / "data", {f"{name}.jpg": None, f"{name}.xml": xml})
    stage = {"steps": 40, "size": 320, "transforms": ["letterbox"]}
    source = {"path": root / "data", "holdout": 2}
    return fl.Plan(task="detect", batch_size=2, train=source, stages=stage)


def inpaint(root):
    for name in "abc":
        write_frames(root / "data" / name, moving_frames(7))
        for way, across in (("forward", -2), ("backward", 2)):
            for at in range(6):
                flow = np.full((48, 64, 2), (across, 0), np.float32)
                write_flo(root / "flow" / name / f"{way}_flo" / f"{at:05d}.flo", flow)
    source = {"path": root / "data", "flow": root / "flow", "holdout": 2}
    transforms = [{"clip": {"frames": 3}}, "resize", "holes"]
    stage = {"steps": 40, "size": [48, 64], "transforms": transforms}
    return fl.Plan(task="inpaint", batch_size=2, train=source, stages=stage)


def views(root):
    depth = np.tile(np.linspace(1, 9, 64), (8, 48, 1))
    for seed, name in enumerate("abc"):
        (root / "data" / "rgb").mkdir(parents=True, exist_ok=True)
        write_lyra(root / "data", make_scene(8, seed=seed)._replace(depth=depth), name)
    transforms = [{"views": {"inputs": 2, "targets": 1}}, "resize"]
    stage = {"steps": 40, "size": [48, 64], "transforms": transforms}
    source = {"path": root / "data", "holdout": 1}
    return fl.Plan(task="views", batch_size=2, train=source, stages=stage)
