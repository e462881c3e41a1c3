"""Tiny plans of the tasks whose models are R-CNNs."""

import numpy as np

from tests.sources.still_files import write
from tests.tasks.box_files import png

KINDS = {"instances": "maskrcnn", "pose": "keypointrcnn"}
POINTS = ["top_left", "top_right", "foot"]
TINY = {
    "backbone": "test_resnet",
    "channels": 16,
    "head": [16],
    "rpn_pre_nms_top_n_train": 20,
    "rpn_pre_nms_top_n_test": 20,
    "rpn_post_nms_top_n_test": 6,
    "box_batch_size_per_image": 8,
}


def write_objects(root, task, points=POINTS):
    """YOLO's layout: a bright square in a picture of 96 × 128, or in every third nothing."""
    rng = np.random.default_rng(0)
    config = "train: train/images\nval: val/images\nnames: [red, green]\n"
    shape = f"kpt_shape: [{len(points)}, 2]\nkpt_names: {{0: {points}, 1: {points}}}\n"
    files = {"data.yaml": config + shape * (task == "pose")}
    for split, number in ((split, number) for split in ("train", "val") for number in range(6)):
        pixels, (x, y) = rng.integers(0, 99, (96, 128, 3), np.uint8), rng.integers(4, 40, 2)
        corners = {"top_left": (x, y), "top_right": (x + 48, y), "foot": (x + 24, y + 48)}
        if task == "pose":
            row = [(x + 24, y + 24), (48, 48), *(corners[name] for name in points)]
        else:
            row = [(x, y), (x + 48, y), (x + 48, y + 48), (x, y + 48)]
        text = " ".join(map(str, [number % 3, *(np.array(row) / (128, 96)).ravel()]))
        pixels[y : y + 48, x : x + 48, number % 3] += np.uint8(150 * (number % 3 < 2))
        files[f"{split}/images/{number}.png"] = png(pixels)
        files[f"{split}/labels/{number}.txt"] = text * (number % 3 < 2)
    return write(root, files)


def rcnn_keys(data, task, **changes):
    """2 steps with a frozen backbone, and 2 more without."""
    stages = [
        {"epochs": 1, "size": 64, "transforms": ["flip", "letterbox"], "freeze": "backbone"},
        {"epochs": 1, "freeze": []},
    ]
    model = {"name": f"torchvision/{KINDS[task]}", "args": TINY}
    keys = {"task": task, "batch_size": 3, "train": [str(data)], "stages": stages, "model": model}
    return keys | changes
