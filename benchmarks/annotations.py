"""How long annotations the size of COCO's training set take to open, and what workers pay for them.

python benchmarks/annotations.py [--formats coco yolo voc] [--skip-workers]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

IMAGES, BOXES, CLASSES = 118_000, 860_000, 80
HEIGHT, WIDTH = 480, 640
LINKS = 50_000  # per file; ext4 allows 65,000
Box = tuple[int, float, float, float, float]  # class, x, y, width, height

TIME_OPENING = """
import sys, time
from feedline.sources.recognition import open_source
start = time.perf_counter()
source = open_source(sys.argv[1])
print(time.perf_counter() - start, len(source), source.box_counts.sum())
"""


def draw_boxes(images: int, boxes: int) -> Iterator[tuple[str, list[Box]]]:
    """Each image's name and boxes."""
    rng = np.random.default_rng(0)
    for number, count in enumerate(rng.multinomial(boxes, np.full(images, 1 / images))):
        places = rng.uniform(8, HEIGHT / 2, (count, 4)).round(2).tolist()
        labels = rng.integers(CLASSES, size=count).tolist()
        yield (
            f"{number:012}",
            [(label, *place) for label, place in zip(labels, places, strict=True)],
        )


def write_coco(root: Path, drawn: Iterator[tuple[str, list[Box]]]) -> None:
    """With outlines of 27 points, which make the file about as large as the real one."""
    rng = np.random.default_rng(0)
    outlines = [json.dumps(rng.uniform(0, HEIGHT, (1, 54)).round(2).tolist()) for _ in range(1000)]
    images, annotations = [], []
    for id, (name, boxes) in enumerate(drawn):
        images.append({"id": id, "file_name": f"{name}.jpg", "height": HEIGHT, "width": WIDTH})
        for label, *bbox in boxes:
            annotations.append(
                f'{{"segmentation": {outlines[len(annotations) % 1000]}, '
                f'"area": {bbox[2] * bbox[3] / 3}, "iscrowd": 0, "image_id": {id}, "bbox": {bbox}, '
                f'"category_id": {label + 1}, "id": {len(annotations) + 1}}}'
            )
    categories = [{"id": label + 1, "name": f"class {label}"} for label in range(CLASSES)]
    head = json.dumps({"images": images, "categories": categories})[:-1]
    (root / "instances.json").write_text(f'{head}, "annotations": [{", ".join(annotations)}]}}')


def write_yolo(root: Path, drawn: Iterator[tuple[str, list[Box]]]) -> None:
    (root / "data.yaml").write_text(f"train: images\nnc: {CLASSES}\n")
    (root / "labels").mkdir()
    for name, boxes in drawn:
        rows = (
            f"{label} {(x + w / 2) / WIDTH:.6f} {(y + h / 2) / HEIGHT:.6f} "
            f"{w / WIDTH:.6f} {h / HEIGHT:.6f}\n"
            for label, x, y, w, h in boxes
        )
        (root / "labels" / f"{name}.txt").write_text("".join(rows))


def write_voc(root: Path, drawn: Iterator[tuple[str, list[Box]]]) -> None:
    (root / "Annotations").mkdir()
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    for name, boxes in drawn:
        objects = "".join(
            f"<object><name>class {label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + w:.2f}</xmax><ymax>{y + h:.2f}</ymax></bndbox></object>\n"
            for label, x, y, w, h in boxes
        )
        text = f"<annotation>{size}\n{objects}</annotation>"
        (root / "Annotations" / f"{name}.xml").write_text(text)


WRITERS = {"coco": write_coco, "yolo": write_yolo, "voc": write_voc}


def write_dataset(root: Path, format: str, images: int, boxes: int) -> Path:
    (root / "images").mkdir(parents=True)
    for number in range(images):
        file = root / "images" / f"{number:012}.jpg"
        if number % LINKS:
            file.hardlink_to(root / "images" / f"{number - number % LINKS:012}.jpg")
        else:
            Image.new("RGB", (WIDTH, HEIGHT), "teal").save(file)
    WRITERS[format](root, draw_boxes(images, boxes))
    for path in [root, *root.rglob("*")]:  # an index of files that were just written is not kept
        os.utime(path, (1e9, 1e9))
    return root


def seconds_to_open(root: Path) -> float:
    """In a new process, so that nothing but the stored index is left of an earlier time."""
    output = subprocess.check_output([sys.executable, "-c", TIME_OPENING, root], text=True)
    seconds, images, boxes = output.split()
    assert (int(images), int(boxes)) == (IMAGES, BOXES), output
    return float(seconds)


def private_megabytes(root: Path, workers: int) -> float:
    """The private memory of all workers together, after a few hundred batches."""
    import feedline as fl

    stage = {"steps": 400, "size": 64, "transforms": ["letterbox"]}
    plan = fl.Plan(task="detect", batch_size=16, train=[str(root)], stages=[stage])
    with fl.Loader(plan, workers=workers, cache=0) as loader:
        while loader.step < 300:
            for _ in islice(loader, 300 - loader.step):
                pass
        children = psutil.Process().children(recursive=True)
        return sum(child.memory_full_info().uss for child in children) / 1e6


def megabytes_per_worker(root: Path) -> float:
    """From two workers on: pages that the parent has rewritten count as a lone worker's own."""
    return (private_megabytes(root, 4) - private_megabytes(root, 2)) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=["coco"])
    parser.add_argument("--skip-workers", action="store_true", help="only time the opening")
    arguments = parser.parse_args()
    for format in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["FEEDLINE_CACHE_DIR"] = f"{folder}/cache"
            large = write_dataset(Path(folder, "large"), format, IMAGES, BOXES)
            print(f"{format}: {IMAGES:,} images, {BOXES:,} boxes")
            print(f"  first opening   {seconds_to_open(large):6.2f} s   (target: under 30)")
            print(f"  second opening  {seconds_to_open(large):6.2f} s   (target: under 2)")
            if not arguments.skip_workers:
                tiny = write_dataset(Path(folder, "tiny"), format, 100, 730)
                added = megabytes_per_worker(large) - megabytes_per_worker(tiny)
                print(f"  further worker  {added:6.1f} MB  (target: under 50)")


if __name__ == "__main__":
    main()
