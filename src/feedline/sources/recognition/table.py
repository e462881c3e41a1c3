"""The table of layouts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feedline.sources.layouts import shards, tables
from feedline.sources.layouts.boxes import objects
from feedline.sources.layouts.boxes.coco import Coco
from feedline.sources.layouts.boxes.labelme import LabelMe
from feedline.sources.layouts.boxes.voc import Voc
from feedline.sources.layouts.boxes.yolo import Yolo
from feedline.sources.layouts.classes.folders import ClassFolders
from feedline.sources.layouts.masks.files import MaskFiles, VocMasks
from feedline.sources.layouts.masks.outlines import (
    CocoMasks,
    LabelMeMasks,
    OutlineLayout,
    YoloMasks,
)
from feedline.sources.layouts.scenes.colmap import Colmap
from feedline.sources.layouts.scenes.lyra import Lyra
from feedline.sources.layouts.scenes.nerf import Nerf
from feedline.sources.layouts.scenes.realestate import RealEstate
from feedline.sources.layouts.unlabelled.annotated import CocoImages, VocImages, YoloImages
from feedline.sources.layouts.unlabelled.coco_captions import CocoCaptions
from feedline.sources.layouts.unlabelled.folder import ImageFolder
from feedline.sources.layouts.videos.folders import VideoFolders
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.layouts.videos.tables import CsvVideos, ParquetVideos
from feedline.sources.source import Layout

Layouts = Sequence[type[Layout[Any]]]
# Of those that account for the same images, the first is taken.
LAYOUTS: list[type[Layout[Any]]] = [
    *(Coco, Yolo, Voc, Lyra, Nerf, Colmap, RealEstate),
    *(CocoCaptions, CocoImages, YoloImages, VocImages),
    *tables.LAYOUTS,
    *(LabelMe, VocMasks, MaskFiles, CocoMasks, YoloMasks, LabelMeMasks),
    *objects.LAYOUTS,
    *shards.LAYOUTS,
    *(ClassFolders, Videos, ImageFolder),
    *(CsvVideos, ParquetVideos, VideoFolders),
]


def needs_a_task(layout: type[Layout[Any]], path: Path) -> bool:
    """Whether it is passed over unless its kind is asked for, as a plainer one reads its files."""
    if layout.kind == "images":  # any dataset has pictures
        return True
    if layout.kind == "video_labels":  # videos without labels are often kept in folders too
        return path.is_dir()
    return issubclass(layout, OutlineLayout | objects.ObjectLayout)  # their files are boxes too
