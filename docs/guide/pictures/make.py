"""Remake the guide's pictures from the demos' data: `python docs/guide/pictures/make.py [NAME...]`.

A name is a task, or `report`. That one trains the `classify` demo, and needs Chromium.
"""

import subprocess
import sys
from pathlib import Path

from PIL import Image

from feedline.cli.main import app
from feedline.tools.demo import write_demo

HERE = Path(__file__).resolve().parent
DEMOS = HERE.parents[2] / "build" / "demos"

# The options of `feedline show`. The demos train on pictures that are too small to look at.
SHOWN = {
    "classify": "--samples 8 --set stages.0.size=192",
    "multilabel": "--samples 8 --set stages.0.size=192",
    "regress": "--samples 8 --set stages.0.size=192",
    "classify_video": "--samples 2 --set stages.0.size=96 --step 1",
    "detect": "--samples 3 --set stages.0.size=288 --step 3",
    "instances": "--samples 3 --set stages.0.size=288",
    "pose": "--samples 3 --set stages.0.size=288",
    "segment": "--samples 3 --set stages.0.size=288",
    "unlabelled": "--samples 4 --set stages.0.size=192 --step 2",
    "inpaint": "--samples 2 --set stages.0.size=[96,160]",
    "views": "--samples 2 --stage finish --set stages.1.size=[96,128]",
}


def feedline(*words: object) -> None:
    app([str(word) for word in words], standalone_mode=False)


def draw(name: str, out: Path) -> None:
    if name in SHOWN:
        feedline("show", write_demo(name, DEMOS), "--out", out, *SHOWN[name].split())
        return
    feedline("demo", "--out", DEMOS)
    page = DEMOS / "classify" / "run" / "report.html"
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,626"]
    subprocess.run(["chromium", *options, f"--screenshot={out}", page.as_uri()], check=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*SHOWN, "report"]:
        draw(name, drawn := DEMOS / f"{name}.png")
        picture = Image.open(drawn).convert("RGB")
        picture.save(HERE / f"{name}.jpg", quality=82, subsampling=0, optimize=True)
