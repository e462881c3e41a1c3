"""Painted pictures whose objects have outlines or keypoints, in each layout that holds those."""

import json

import numpy as np
from pycocotools import mask as coco

import feedline as fl
from tests.sources.still_files import write
from tests.tasks.box_files import COLOURS, extent, png

FORMATS = ["coco", "yolo", "labelme"]
POINTS = ["nose", "left_hand", "right_hand"]  # marked in red, green and blue
COUNT = 6
#: An L with a square hole, which a bridge of no width joins to its edge.
_SHAPE = np.array([
    (0, 0), (1, 0), (1, 0.6), (0.6, 0.6), (0.6, 1), (0, 1), (0, 0),
    (0.2, 0.15), (0.2, 0.45), (0.75, 0.45), (0.75, 0.15), (0.2, 0.15),
])  # fmt: skip


def outlined_scene(number):
    """The pixels, and for each colour its polygon and mask, which lie in a column of their own."""
    rng = np.random.default_rng(number)
    height, width = rng.integers(110, 170, 2).tolist()
    pixels, objects = np.zeros((height, width, 3), np.uint8), {}
    for column, channel in enumerate(rng.permutation(3)):
        corner = column * width / 3 + rng.uniform(0, 3), rng.uniform(0, height / 4)
        polygon = (corner + _SHAPE * (width / 3 - 4, height * 0.7)).round(2)
        mask = coco.decode(coco.frPyObjects([polygon.ravel().tolist()], height, width))[..., 0] > 0
        pixels[mask, channel] = 255
        objects[COLOURS[channel]] = polygon, mask
    return pixels, objects


def marked_scene(number):
    """The pixels, and the box and the points of one figure. Each point is a round spot."""
    rng = np.random.default_rng(number)
    height, width = rng.integers(90, 130, 2).tolist()
    points = np.array([(0.5, 0.25), (0.75, 0.7), (0.25, 0.7)]) * (width, height)
    points = (points + rng.uniform(-4, 4, (3, 2))).round(2)
    y, x = np.mgrid[:height, :width][..., None] + 0.5
    spots = np.exp(-((x - points[:, 0]) ** 2 + (y - points[:, 1]) ** 2) / (2 * 2.0**2))
    return (255 * spots).round().astype(np.uint8), [5, 5, width - 5, height - 5], points


def coco_file(sizes, annotations, categories):
    """Image `n` is `n.png`."""
    images = [
        {"id": n, "file_name": f"{n}.png", "height": h, "width": w}
        for n, (h, w) in enumerate(sizes)
    ]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def _xywh(box):
    return [float(value) for value in (*box[:2], box[2] - box[0], box[3] - box[1])]


def _segmentation(polygon, mask, kind):
    if kind == 0:
        return [polygon.ravel().tolist()]
    if kind == 1:
        text = coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        return {"size": list(mask.shape), "counts": text}
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    counts = np.diff(edges, prepend=0, append=mask.size).tolist()
    return {"size": list(mask.shape), "counts": counts}


def write_outlined(root, format="coco", count=COUNT):
    """In COCO, each picture has a polygon and a run-length code of either kind."""
    files, sizes, annotations = {}, [], []
    for number in range(count):
        pixels, objects = outlined_scene(number)
        files[f"{number}.png"] = png(pixels)
        sizes.append(size := pixels.shape[:2])
        rows, shapes = [], []
        for kind, (name, (polygon, mask)) in enumerate(objects.items()):
            entry = {"image_id": number, "category_id": COLOURS.index(name)}
            entry |= {
                "bbox": _xywh(extent(mask)),
                "segmentation": _segmentation(polygon, mask, kind),
            }
            annotations.append(entry)
            rows.append(" ".join(map(str, [COLOURS.index(name), *(polygon / size[::-1]).flat])))
            shapes.append({"label": name, "shape_type": "polygon", "points": polygon.tolist()})
        if format == "yolo":
            files |= {f"{number}.txt": "\n".join(rows), "classes.txt": "\n".join(COLOURS)}
        elif format == "labelme":
            files[f"{number}.json"] = json.dumps({"imagePath": f"{number}.png", "shapes": shapes})
    if format == "coco":
        categories = [{"id": n, "name": name} for n, name in enumerate(COLOURS)]
        files["instances.json"] = coco_file(sizes, annotations, categories)
    return write(root, files)


def write_marked(root, format="coco", names=POINTS, count=COUNT):
    """YOLO's points have no names but a `flip_idx`. LabelMe's are listed in another order."""
    files, sizes, annotations = {}, [], []
    for number in range(count):
        pixels, box, points = marked_scene(number)
        files[f"{number}.png"] = png(pixels)
        sizes.append(size := pixels.shape[:2])
        flat = [value for point in points.tolist() for value in (*point, 2)]
        annotations.append(
            {"image_id": number, "category_id": 1, "bbox": _xywh(box), "keypoints": flat}
        )
        if format == "yolo":
            fractions = np.vstack([(0.5, 0.5), np.vstack([_xywh(box)[2:], points]) / size[::-1]])
            files[f"{number}.txt"] = " ".join(map(str, [0, *fractions.flat]))
            files["data.yaml"] = "names: [figure]\nkpt_shape: [3, 2]\nflip_idx: [0, 2, 1]\n"
        elif format == "labelme":
            shapes = [{"label": "figure", "shape_type": "rectangle", "points": [box[:2], box[2:]]}]
            shapes += [
                {"label": name, "shape_type": "point", "points": [point]}
                for name, point in zip(names, points.tolist(), strict=True)
            ]
            files[f"{number}.json"] = json.dumps({"imagePath": f"{number}.png", "shapes": shapes})
    if format == "coco":
        category = {"id": 1, "name": "figure", "keypoints": names, "skeleton": [[1, 2], [1, 3]]}
        files["keypoints.json"] = coco_file(sizes, annotations, [category])
    return write(root, files)


class Outlined:
    """The outlined pictures as a user's dataset."""

    classes = COLOURS

    def __len__(self):
        return COUNT

    def __getitem__(self, number):
        pixels, objects = outlined_scene(number)
        masks = np.stack([mask for _, mask in objects.values()])
        return {"image": pixels, "masks": masks, "labels": list(map(COLOURS.index, objects))}


class Marked:
    """The marked pictures as a user's dataset."""

    classes = ("figure",)

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __len__(self):
        return COUNT

    def __getitem__(self, number):
        pixels, box, points = marked_scene(number)
        return {"image": pixels, "boxes": [box], "labels": [0], "keypoints": points[None]}


def plan_of(task, train, transforms=("letterbox",), size=128, **keys):
    stage = {"steps": 100, "size": size, "transforms": list(transforms)}
    return fl.Plan(**{"task": task, "batch_size": COUNT, "train": train, "stages": [stage]} | keys)


def batches(plan, count=3, **options):
    with fl.Loader(plan, **{"workers": 0, "cache": 0} | options) as loader:
        return loader.classes, [loader.batch(step) for step in range(count)]


TURN = {"affine": {"degrees": 40, "scale": [0.8, 1.3], "translate": 0.3}}
CROP = {"random_resized_crop": {"scale": [0.3, 0.8]}}
#: Each transform that moves the picture, and the orders in which a window must be kept.
ORDERS = [
    *(["letterbox"], ["resize", "flip"], [{"center_crop": {"fraction": 0.7}}], [CROP, "vflip"]),
    *([{"random_crop": {"scale": [0.8, 2]}}], ["rot90", "flip", "letterbox"], [TURN, "flip"]),
    *([CROP, TURN], [TURN, TURN], [TURN, "rot90", CROP], ["mosaic"], ["mosaic", TURN, "vflip"]),
    ["flip", "mosaic", TURN, "mixup", "flip"],
    ["mosaic", TURN, "mixup", TURN],
]


def order_name(transforms):
    return "-".join(each if isinstance(each, str) else next(iter(each)) for each in transforms)
