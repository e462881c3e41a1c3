"""Mosaic, affine, mixup, HSV and flip at 640 px, by the YOLOX and Ultralytics loaders."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.data import COCO_ANNOTATIONS, coco_records, generated, real
from benchmarks.peers.stock import endless
from benchmarks.timing import Feed, delivered

SIZE = (640, 640)


def yolox(batch_size: int, cache: bool) -> Feed:
    import cv2
    from yolox.data import CocoDataset, MosaicDetection, TrainTransform, worker_init_reset_seed

    cv2.setNumThreads(0)  # as its trainer does
    records = CocoDataset(str(real("coco")), img_size=SIZE, cache=cache, cache_type="ram")
    dataset = MosaicDetection(
        records, SIZE, preproc=TrainTransform(max_labels=120), mosaic_scale=(0.1, 2)
    )
    batches = endless(dataset, batch_size, worker_init_fn=worker_init_reset_seed)
    return delivered((images for images, *_ in batches), SIZE)


def ultralytics_dataset(
    root: str, batch_size: int, cache: bool, side: int = SIZE[0], **more: Any
) -> Any:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    recipe = {"mosaic": 1.0, "mixup": 1.0, "degrees": 10, "shear": 2, "scale": 0.9, **more}
    settings = get_cfg(overrides={"imgsz": side, "cache": cache and "ram", **recipe})
    data = {"names": {index: str(index) for index in range(80)}, "nc": 80, "channels": 3}
    return build_yolo_dataset(settings, f"{root}/images", batch_size, data, mode="train")


def ultralytics(root: str, batch_size: int, cache: bool, **more: Any) -> Feed:
    dataset = ultralytics_dataset(root, batch_size, cache, **more)
    batches = endless(dataset, batch_size, collate_fn=dataset.collate_fn)
    return delivered((batch["img"] for batch in batches), SIZE)


def ultralytics_masks(root: str, batch_size: int, cache: bool, whole: bool) -> Feed:
    """With `whole`, a mask of the image's size for each object, as feedline makes.

    Its default is less: one map of object numbers for each image, at a quarter of each side.
    """
    masks = {"overlap_mask": False, "mask_ratio": 1} if whole else {}
    return ultralytics(root, batch_size, cache, task="segment", **masks)


@generated
def coco_as_yolo(folder: Path) -> None:
    """A copy of COCO for Ultralytics, which needs its own layout and writes beside the data."""
    for part in ("images", "labels"):
        (folder / part).mkdir()
    for file, boxes in coco_records(real("coco")):
        shutil.copyfile(file, folder / "images" / file.name)
        w, h = Image.open(file).size
        lines = [
            f"{label} {(x0 + x1) / 2 / w} {(y0 + y1) / 2 / h} {(x1 - x0) / w} {(y1 - y0) / h}\n"
            for x0, y0, x1, y1, label in boxes
        ]
        (folder / "labels" / f"{file.stem}.txt").write_text("".join(lines))


@generated
def coco_as_yolo_outlines(folder: Path) -> None:
    """The same with outlines. An object's polygons are joined into one, as YOLO's rows need."""
    content = json.loads((real("coco") / COCO_ANNOTATIONS).read_text())
    labels = {category["id"]: label for label, category in enumerate(content["categories"])}
    shutil.copytree(coco_as_yolo() / "images", folder / "images")
    (folder / "labels").mkdir()
    for image in content["images"]:
        lines = []
        for each in content["annotations"]:
            if each["image_id"] == image["id"] and not each["iscrowd"]:
                rings = each["segmentation"]
                path = [at for ring in rings for at in (*ring, *ring[:2], *rings[0][:2])]
                points = np.reshape(path, (-1, 2)) / (image["width"], image["height"])
                lines.append(" ".join(map(str, [labels[each["category_id"]], *points.flat])))
        (folder / "labels" / image["file_name"]).with_suffix(".txt").write_text("\n".join(lines))
