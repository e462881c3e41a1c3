"""Mosaic, affine, mixup, HSV and flip at 640 px, by the YOLOX and Ultralytics loaders."""

import shutil
from pathlib import Path

from PIL import Image

from benchmarks.data import coco_records, generated, real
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


def ultralytics(root: str, batch_size: int, cache: bool) -> Feed:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    recipe = {"mosaic": 1.0, "mixup": 1.0, "degrees": 10, "shear": 2, "scale": 0.9}
    settings = get_cfg(overrides={"imgsz": SIZE[0], "cache": cache and "ram", **recipe})
    data = {"names": {index: str(index) for index in range(80)}, "nc": 80, "channels": 3}
    dataset = build_yolo_dataset(settings, f"{root}/images", batch_size, data, mode="train")
    batches = endless(dataset, batch_size, collate_fn=dataset.collate_fn)
    return delivered((batch["img"] for batch in batches), SIZE)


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
