"""Drawing the masks of a sample, and the true outlines beside a model's mistakes."""

from typing import Any

import cv2
import numpy as np
from PIL import Image

from feedline.geometry.affine import Affine
from feedline.report.drawing import BLACK, WHITE, class_colour, draw_masks
from feedline.targets.masked_instances import MaskedInstances


def draw_objects(picture: Image.Image, batch: Any, at: int) -> None:
    """Smaller objects lie on top."""
    masks, boxes = batch.masks[at].numpy(), batch.boxes[at].numpy()
    order = np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1), kind="stable").tolist()
    labels = batch.labels[at].tolist()
    draw_masks(picture, (masks[n] for n in order), (class_colour(labels[n]) for n in order))


def draw_truth(picture: Image.Image, truth: MaskedInstances, scale: float) -> None:
    pixels = np.array(picture)
    for mask in filter(None, truth.masks.then(Affine.scale(scale, scale), pixels.shape[:2])):
        contours, _ = cv2.findContours(
            mask.pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(mask.left, mask.top)
        )
        for colour, width in ((BLACK, 2), (WHITE, 1)):
            cv2.drawContours(pixels, contours, -1, colour, width)
    picture.paste(Image.fromarray(pixels))
