"""YOLOX's augmentation as a plain Dataset on OpenCV, for machines without the peers."""

import math
import random
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.data import coco_records

GREY = (114, 114, 114)
Sample = tuple[NDArray[np.uint8], NDArray[np.float32]]  # BGR pixels; rows of (xyxy, class)


class PlainMosaics:
    """Items are RGB uint8 [side, side, 3], xyxy boxes and labels."""

    def __init__(self, root: Path, side: int) -> None:
        self.records = coco_records(root)
        self.side = side

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, ...]:
        cv2.setNumThreads(0)
        image, boxes = self.mixup(*self.affine(*self.mosaic(index)))
        hue, saturation, value = (random.randint(-n, n) for n in (5, 30, 30))
        levels = np.arange(256)
        table = np.dstack([(levels + hue) % 180, levels + saturation, levels + value])
        hsv = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table.clip(0, 255).astype(np.uint8))
        image, boxes = _maybe_flipped(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), boxes)
        boxes[:, :4] = boxes[:, :4].clip(0, self.side)
        kept = torch.from_numpy(boxes[(boxes[:, 2:4] - boxes[:, :2]).min(1) > 1])
        return torch.from_numpy(image), kept[:, :4], kept[:, 4].long()

    def load(self, index: int, side: float) -> Sample:
        file, rows = self.records[index]
        image, boxes = cv2.imread(str(file)), np.array(rows, np.float32).reshape(-1, 5)
        scale = side / max(image.shape[:2])
        boxes[:, :4] *= scale
        return cv2.resize(image, None, fx=scale, fy=scale), boxes

    def mosaic(self, index: int) -> Sample:
        canvas, placed = np.full((2 * self.side, 2 * self.side, 3), GREY[0], np.uint8), []
        x, y = (int(random.uniform(0.5, 1.5) * self.side) for _ in range(2))
        for tile, record in enumerate([index, *random.choices(range(len(self)), k=3)]):
            image, boxes = self.load(record, self.side)
            height, width = image.shape[:2]
            left, top = x if tile % 2 else x - width, y if tile // 2 else y - height
            placed.append(_paste(canvas, image, boxes, left, top))
        return canvas, np.concatenate(placed)

    def affine(self, canvas: NDArray[np.uint8], boxes: NDArray[np.float32]) -> Sample:
        turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-10, 10), random.uniform(0.1, 2))
        shear_x, shear_y = (math.tan(math.radians(random.uniform(-2, 2))) for _ in range(2))
        linear = np.array([[1, shear_x], [shear_y, 1]]) @ turn[:, :2]
        shift = self.side * (np.array([random.uniform(0.4, 0.6) for _ in "xy"]) - linear.sum(1))
        matrix = np.column_stack([linear, shift])
        corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) @ linear.T + shift
        boxes[:, :2], boxes[:, 2:4] = corners.min(1), corners.max(1)
        return cv2.warpAffine(canvas, matrix, (self.side, self.side), borderValue=GREY), boxes

    def mixup(self, image: NDArray[np.uint8], boxes: NDArray[np.float32]) -> Sample:
        side = random.uniform(0.5, 1.5) * self.side
        partner, more = _maybe_flipped(*self.load(random.randrange(len(self)), side))
        top, left = (-random.randint(0, max(0, n - self.side)) for n in partner.shape[:2])
        canvas = np.full_like(image, GREY[0])
        more = _paste(canvas, partner, more, left, top)
        return cv2.addWeighted(image, 0.5, canvas, 0.5, 0), np.concatenate([boxes, more])


def collate(items: list[tuple[torch.Tensor, ...]]) -> tuple:
    images, boxes, labels = zip(*items, strict=True)
    return torch.utils.data.default_collate(list(images)), list(boxes), list(labels)


def _paste(
    canvas: NDArray[np.uint8],
    image: NDArray[np.uint8],
    boxes: NDArray[np.float32],
    left: int,
    top: int,
) -> NDArray[np.float32]:
    """Draw what fits of `image` on the square `canvas`, and return its boxes there."""
    x, y = max(left, 0), max(top, 0)
    part = image[y - top : len(canvas) - top, x - left : len(canvas) - left]
    canvas[y : y + part.shape[0], x : x + part.shape[1]] = part
    boxes[:, :4] = (boxes[:, :4] + np.array([left, top, left, top])).clip(0, len(canvas))
    return boxes


def _maybe_flipped(image: NDArray[np.uint8], boxes: NDArray[np.float32]) -> Sample:
    if random.random() < 0.5:
        return image, boxes
    boxes[:, [0, 2]] = image.shape[1] - boxes[:, [2, 0]]
    return cv2.flip(image, 1), boxes
