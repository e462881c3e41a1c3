"""The YOLOX detectors (Ge et al., 2021, arXiv 2107.08430), their loss and their scoring."""

from feedline.models.yolox.cells import decode
from feedline.models.yolox.loss import yolox_loss
from feedline.models.yolox.network import YOLOX
from feedline.models.yolox.published import load_published
from feedline.models.yolox.scoring import detections
from feedline.models.yolox.variants import VARIANTS, build_yolox

__all__ = [
    "VARIANTS",
    "YOLOX",
    "build_yolox",
    "decode",
    "detections",
    "load_published",
    "yolox_loss",
]
