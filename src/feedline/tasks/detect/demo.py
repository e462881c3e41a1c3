"""Shapes to find: many by day in YOLO's layout, and a few by night in Pascal VOC's."""

from pathlib import Path

import numpy as np

from feedline.tasks.common.demo_shapes import (
    HEIGHT,
    SHAPES,
    WIDTH,
    Shapes,
    save,
    scenes,
    write_yolo,
    write_yolo_config,
    yolo_row,
)

PLAN = """\
task: detect
batch_size: 16
train:
  - day                                       # YOLO, with train/ and val/
  - {path: night, repeat: 2, holdout: 0.2}    # Pascal VOC without splits, so a fifth is held out
stages:
  - name: mosaic
    epochs: 5
    size: 96
    transforms: [mosaic, {affine: {scale: [0.7, 1.3]}}, hsv, flip]
    val_every: 5
  - name: clean                               # no mosaic, one more loss, and the rate at its floor
    epochs: 2
    transforms: [letterbox, hsv, flip]
    flags: {l1_loss: true}
    hold_lr: true
    val_every: 1
model: yolox-nano
optimizer: {name: adamw, lr: 5e-3}
schedule: {name: cosine, warmup_epochs: 1, floor: 0.1}
"""


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in (("train", 400), ("val", 40)):
        drawn = scenes(rng, count, dark=False)
        write_yolo(folder / "day", split, ((n, pixels, _as_yolo(s)) for n, pixels, s in drawn))
    write_yolo_config(folder / "day", SHAPES)
    for name, pixels, shapes in scenes(rng, 125, dark=True):
        save(pixels, folder / "night" / f"{name}.jpg")
        (folder / "night" / f"{name}.xml").write_text(_as_voc(shapes), "utf-8")


def _boxes(shapes: Shapes) -> list[tuple[str, list[float]]]:
    return [(shape, [*each.min(0).tolist(), *(each.max(0) + 1).tolist()]) for shape, each in shapes]


def _as_yolo(shapes: Shapes) -> str:
    return "".join(
        yolo_row(
            list(SHAPES).index(shape),
            np.array([[x0 + x1, y0 + y1], [x1 - x0, y1 - y0]]) / [[2], [1]],
        )
        for shape, (x0, y0, x1, y1) in _boxes(shapes)
    )


def _as_voc(shapes: Shapes) -> str:
    objects = "".join(
        f"  <object><name>{shape}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for shape, (x0, y0, x1, y1) in _boxes(shapes)
    )
    size = f"  <size><width>{WIDTH}</width><height>{HEIGHT}</height></size>\n"
    return f"<annotation>\n{size}{objects}</annotation>\n"
