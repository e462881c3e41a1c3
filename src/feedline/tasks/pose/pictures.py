"""Drawing the keypoints of a sample, and the true ones beside a model's mistakes."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from feedline.report.drawing import BLACK, WHITE, class_colour, draw_keypoints
from feedline.targets.keypoints import PosedInstances
from feedline.tasks.detect.pictures import draw_truth as draw_true_boxes

ARM = 4  #: pixels, of the cross on a true point


def draw_objects(picture: Image.Image, batch: Any, at: int) -> None:
    points, skeleton = batch.keypoints[at].numpy(), batch.skeleton
    scaled = points[..., :2] * (picture.width / batch.images.shape[-1])
    colours = map(class_colour, batch.labels[at].tolist())
    draw_keypoints(picture, scaled, points[..., 2] > 0, skeleton.names, colours, skeleton.edges)


def draw_truth(picture: Image.Image, truth: PosedInstances, scale: float) -> None:
    draw_true_boxes(picture, truth, scale)
    draw, points = ImageDraw.Draw(picture), truth.keypoints[truth.keypoints[..., 2] > 0]
    for x, y in np.round(scale * points[:, :2]).tolist():
        for colour, width in ((BLACK, 3), (WHITE, 1)):
            draw.line((x - ARM, y, x + ARM, y), colour, width)
            draw.line((x, y - ARM, x, y + ARM), colour, width)
