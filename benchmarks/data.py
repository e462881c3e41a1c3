"""The data that benchmarks read: real datasets, and photos that are made once and kept."""

import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

REAL = Path(os.environ.get("FEEDLINE_TEST_DATA", "../shared/data")).resolve()
GENERATED = Path(tempfile.gettempdir()) / "feedline-benchmarks"
COCO_ANNOTATIONS = "annotations/instances_train2017.json"
DUBAI_CLASSES = {
    "building": "#3C1098",
    "land": "#8429F6",
    "road": "#6EC1E4",
    "vegetation": "#FEDD3A",
    "water": "#E2A929",
}


def real(name: str) -> Path:
    if not (REAL / name).is_dir():
        sys.exit(f"{REAL / name} is missing; set FEEDLINE_TEST_DATA to the folder that holds it.")
    return REAL / name


def photos(root: str | Path) -> list[Path]:
    """The training photos of a dataset of class folders."""
    return sorted(Path(root).glob("train/*/*.jpg"))


def mask_pairs(root: str | Path) -> list[tuple[Path, Path]]:
    """Each photo of a dataset laid out like the Dubai tiles, with its mask."""
    files = sorted(Path(root).glob("*/images/*.jpg"))
    return [(file, file.parents[1] / "masks" / f"{file.stem}.png") for file in files]


def generated(fill: Callable[[Path], None]) -> Callable[[], Path]:
    """Turn a function that fills a folder into one that returns the folder, filled once."""

    @functools.wraps(fill)
    def folder() -> Path:
        path = GENERATED / fill.__name__
        if not path.exists():
            GENERATED.mkdir(exist_ok=True)
            partial = Path(tempfile.mkdtemp(dir=GENERATED))
            fill(partial)
            partial.rename(path)
        return path

    return folder


@generated
def imagenet_sized(folder: Path) -> None:
    """The flowers at 500 × 375 and about 110 KB."""
    for file in photos(real("flowers")):
        image = ImageOps.fit(Image.open(file), (500, 375))
        _save(image, folder / "train" / file.parent.name / file.name, quality=96, subsampling=0)


@generated
def many_imagenet_sized(folder: Path) -> None:
    """5,120 such photos, enough to time a first pass. Each is another window of a flower."""
    files, count = photos(real("flowers")), 5120
    for first, file in enumerate(files):
        image = ImageOps.fit(Image.open(file), (504, 379))
        for window in range(len(range(first, count, len(files)))):
            y, x = divmod(window, 5)
            target = folder / "train" / file.parent.name / f"{file.stem}-{window}.jpg"
            _save(image.crop((x, y, x + 500, y + 375)), target, quality=96, subsampling=0)


@generated
def twelve_megapixels(folder: Path) -> None:
    """Fifteen flowers at 4000 × 3000, with enough grain to weigh what a phone's photos do."""
    grain = np.random.default_rng(0).normal(0, 5, (3000, 4000, 1)).round().astype(np.int16)
    for file in photos(real("flowers"))[::14]:
        pixels = np.asarray(ImageOps.fit(Image.open(file), (4000, 3000))) + grain
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        _save(image, folder / "train" / file.parent.name / file.name, quality=92)


@generated
def dubai_split(folder: Path) -> None:
    """Links to parts 001 to 007 of each tile for training, and to 008 and 009 for validation."""
    for pair in mask_pairs(real("dubai")):
        split = "train" if int(pair[0].stem[-3:]) <= 7 else "val"
        for file in pair:
            link = folder / split / file.relative_to(real("dubai"))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)


@generated
def dubai_in_grey(folder: Path) -> None:
    """The Dubai tiles with masks of class numbers, which are the cheapest to decode."""
    for photo, file in mask_pairs(real("dubai")):
        colours, tile = np.asarray(Image.open(file).convert("RGB")), folder / file.parts[-3]
        mask = np.full(colours.shape[:2], 255, np.uint8)
        for label, colour in enumerate(DUBAI_CLASSES.values()):
            mask[(colours == list(bytes.fromhex(colour[1:]))).all(2)] = label
        _save(Image.fromarray(mask), tile / "masks" / file.name)
        (tile / "images").mkdir(exist_ok=True)
        (tile / "images" / photo.name).symlink_to(photo)
    (folder / "classes.txt").write_text("\n".join(DUBAI_CLASSES))


@generated
def synthetic_classes(folder: Path) -> None:
    """A stand-in for `imagenet_sized` that needs no real data."""
    rng = np.random.default_rng(0)
    for index in range(200):
        file = folder / f"train/class{index % 5}/{index}.jpg"
        _save(_texture(rng, 500, 375), file, quality=95, subsampling=0)


@generated
def synthetic_boxes(folder: Path) -> None:
    """A stand-in for COCO: photos of 640 × 480 with seven boxes each, in 80 classes."""
    rng = np.random.default_rng(0)
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 640, "height": 480} for i in range(100)]
    boxes: list[dict[str, object]] = []
    for index, image in enumerate(images):
        _save(_texture(rng, 640, 480), folder / f"train2017/{image['file_name']}", quality=92)
        for box in rng.integers([0, 0, 20, 20, 1], [400, 280, 240, 200, 81], (7, 5)).tolist():
            where = {"bbox": box[:4], "area": box[2] * box[3], "iscrowd": 0}
            boxes.append({"id": len(boxes) + 1, "image_id": index, "category_id": box[4], **where})
    categories = [{"id": i, "name": f"class{i}"} for i in range(1, 81)]
    (folder / "annotations").mkdir()
    content = {"images": images, "annotations": boxes, "categories": categories}
    (folder / COCO_ANNOTATIONS).write_text(json.dumps(content))


def coco_records(root: str | Path) -> list[tuple[Path, list[list[float]]]]:
    """Each training photo, with a row of (x0, y0, x1, y1, class) for each of its boxes."""
    content = json.loads(Path(root, COCO_ANNOTATIONS).read_text())
    classes = {category["id"]: index for index, category in enumerate(content["categories"])}
    records: dict[int, tuple[Path, list[list[float]]]] = {
        image["id"]: (Path(root, "train2017", image["file_name"]), [])
        for image in content["images"]
    }
    for box in content["annotations"]:
        if not box["iscrowd"]:
            x, y, w, h = box["bbox"]
            records[box["image_id"]][1].append([x, y, x + w, y + h, classes[box["category_id"]]])
    return list(records.values())


def _texture(rng: np.random.Generator, width: int, height: int) -> Image.Image:
    """Noise at several scales, which costs a JPEG decoder about what a photograph does."""
    pixels = np.full((height, width, 3), 128.0, np.float32)
    for cell, strength in ((64, 0.6), (12, 0.25), (2, 0.12)):
        noise = rng.integers(0, 256, (height // cell, width // cell, 3), np.uint8)
        layer = Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR)
        pixels += strength * (np.asarray(layer, np.float32) - 128)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _save(image: Image.Image, file: Path, **options: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file, **options)
