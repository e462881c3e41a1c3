"""Black pictures with a red, a green and a blue rectangle, in each of the layouts of boxes."""

import io
import json

import numpy as np
from PIL import Image

import feedline as fl
from tests.sources.still_files import voc_xml, write

COLOURS = ["red", "green", "blue"]


def scene(number):
    """The pixels, and each colour's box. The rectangles lie in columns of their own."""
    rng = np.random.default_rng(number)
    height, width = rng.integers(60, 150, 2).tolist()
    pixels, boxes = np.zeros((height, width, 3), np.uint8), {}
    for column, channel in enumerate(rng.permutation(3)):
        x0, x1 = column * width // 3 + rng.integers(4), (column + 1) * width // 3 - rng.integers(4)
        y0, y1 = rng.integers(height // 3), height - rng.integers(height // 3)
        pixels[y0:y1, x0:x1, channel] = 255
        boxes[COLOURS[channel]] = [int(value) for value in (x0, y0, x1, y1)]
    return pixels, boxes


def png(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()


def write_scenes(root, format="voc", count=6, ignored=None):
    """Each layout numbers the classes differently. Boxes of the colour `ignored` in the first
    picture are difficult or a crowd.
    """
    files, images, annotations = {}, [], []
    for number in range(count):
        pixels, boxes = scene(number)
        height, width = pixels.shape[:2]
        files[f"{number}.png"] = png(pixels)
        images.append(
            {"id": number, "file_name": f"{number}.png", "width": width, "height": height}
        )
        objects, rows = [], []
        for name, (x0, y0, x1, y1) in boxes.items():
            hard, label = int((number, name) == (0, ignored)), COLOURS.index(name)
            objects.append((name, x0 + 1, y0 + 1, x1, y1, f"<difficult>{hard}</difficult>"))
            bbox = [x0, y0, x1 - x0, y1 - y0]
            annotations.append(
                {"image_id": number, "category_id": (label + 1) % 3, "bbox": bbox, "iscrowd": hard}
            )
            centred = [(x0 + x1) / 2, (y0 + y1) / 2, *bbox[2:]] / np.array([width, height] * 2)
            rows.append(" ".join(map(str, [label, *centred])))
        if format == "voc":
            files[f"{number}.xml"] = voc_xml(*objects, size=(width, height))
        elif format == "yolo":
            files |= {f"{number}.txt": "\n".join(rows), "classes.txt": "\n".join(COLOURS)}
    if format == "coco":
        categories = [{"id": (n + 1) % 3, "name": name} for n, name in enumerate(COLOURS)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        files["instances.json"] = json.dumps(content)
    return write(root, files)


class Scenes:
    """The same pictures as a user's dataset."""

    classes = COLOURS

    def __len__(self):
        return 6

    def __getitem__(self, number):
        pixels, boxes = scene(number)
        labels = [COLOURS.index(name) for name in boxes]
        return {"image": pixels, "boxes": list(boxes.values()), "labels": labels}


def plan_of(train, transforms=("letterbox",), size=96, **keys):
    stage = {"steps": 100, "size": size, "transforms": list(transforms)}
    return fl.Plan(**{"task": "detect", "batch_size": 6, "train": train, "stages": [stage]} | keys)


def colour_masks(image):
    """[3, H, W]: where each colour shows, even at half its strength."""
    pixels = image.numpy().astype(int)
    return pixels - pixels.min(0) > 60


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
