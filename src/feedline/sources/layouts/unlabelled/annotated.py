"""The pictures of a dataset of boxes, in the splits that its makers gave them."""

from pathlib import Path

from feedline.sources.indexing.captions import WithCaptions
from feedline.sources.layouts.boxes.coco import CocoFiles
from feedline.sources.layouts.boxes.voc import Voc
from feedline.sources.layouts.boxes.yolo import YoloFiles


class _WithoutBoxes(WithCaptions):
    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Without splits, the annotations tell nothing that the folder does not."""
        return super().recognises(path) and (path.is_file() or bool(cls.splits(path)))


class CocoImages(_WithoutBoxes, CocoFiles):
    pass


class YoloImages(_WithoutBoxes, YoloFiles):
    pass


class VocImages(_WithoutBoxes, Voc):
    pass
