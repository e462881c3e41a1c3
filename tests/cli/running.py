"""Running the command in this process, and the little datasets that its tests share."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from feedline.cli.main import main
from tests.sources.still_files import write

COLOURS = {"<b>red": (200, 40, 40), "[green]": (40, 200, 40), "no": (9, 9, 200)}
#: A ResNet that is small enough to train in a moment.
TINY = {"name": "resnet10t", "args": {"channels": [8, 8, 8, 8], "stem_width": 8}}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def feedline(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["feedline", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Outcome(ended.value.code, out.getvalue(), err.getvalue())


def picture(seed, colour=(128, 128, 128), size=(40, 56)):
    """A PNG of noise about `colour`."""
    noise = np.random.default_rng(seed).integers(-9, 40, (*size, 3))
    stream = io.BytesIO()
    Image.fromarray((noise + colour).astype(np.uint8)).save(stream, "PNG")
    return stream.getvalue()


def write_classes(root, splits=("train", "val"), each=4):
    names = [(split, name, n) for split in splits for name in COLOURS for n in range(each)]
    return write(
        root,
        {
            f"{split}/{name}/{n}.png".lstrip("/"): picture(seed, COLOURS[name])
            for seed, (split, name, n) in enumerate(names)
        },
    )


def write_boxes(root, each=4):
    files = {"data.yaml": "names: [cat, dog]\ntrain: train/images\nval: valid/images\n"}
    for seed, (split, n) in enumerate((s, n) for s in ("train", "valid") for n in range(each)):
        files[f"{split}/images/{n}.png"] = picture(seed, size=(96, 128))
        files[f"{split}/labels/{n}.txt"] = f"{n % 2} 0.5 0.5 0.25 0.5\n"
    return write(root, files)


def write_plan(file, **keys):
    file.write_text(json.dumps(keys))
    return file
