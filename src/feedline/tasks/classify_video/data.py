"""The data side of classifying videos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from feedline.errors import BadRecordError, FeedlineError
from feedline.geometry.affine import Size
from feedline.geometry.tile import IMAGES, Tile
from feedline.geometry.view import Targets, View
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.loader.recipes.sequences import FramesRecord, SequenceRecipe, video_frames
from feedline.media.cache import PixelCache
from feedline.sources.layouts.videos.user_videos import UserVideos
from feedline.sources.user_dataset import wanting
from feedline.targets.frames import FrameLayer
from feedline.targets.label import Label
from feedline.tasks.classify.data import (
    ClassifyBatch,
    ClassifyRecipe,
    mistake_caption,
    shares_caption,
)
from feedline.tasks.classify_video.clips import VideoClip
from feedline.transforms.mixing import Cutmix, Mixup
from feedline.transforms.spatial import CenterCrop
from feedline.transforms.table import COLOURS, CROPS, TURNS


@dataclass(kw_only=True, eq=False)
class ClassifyVideoBatch(ClassifyBatch):
    """`images` are [B, T, 3, H, W]. In validation, the clips of a video share its id."""

    frame_indices: torch.Tensor  #: int64 [B, T]
    val_clips: torch.Tensor  #: int64 [B], the clips that validation takes of each video


class ClassifyVideoRecipe(SequenceRecipe):
    kind = "video_labels"
    targets = (Label,)
    dataset = UserVideos
    chooser = "clip"
    transforms: ClassVar[Mapping[str, type]] = {
        "clip": VideoClip,
        **CROPS,
        **TURNS,
        **COLOURS,
        "mixup": Mixup,
        "cutmix": Cutmix,
    }
    fit = CenterCrop()
    mistakes_note = ClassifyRecipe.mistakes_note

    def defaults(self, model: str | None) -> Defaults:
        """torchvision's models get the size and the number of frames that they were made for."""
        side, clip = 224, {"frames": 8, "sampling": "segments"}
        if model and model.startswith("torchvision/"):
            side, clip = 112 if "_18" in model else 224, {"frames": 16, "stride": 2}
        crop = {"random_resized_crop": {"scale": [0.5, 1.0]}}
        return Defaults((side, side), [{"clip": clip}, crop, "flip"], ["center_crop"])

    def pieces(self, transforms: Sequence[Any]) -> int:
        return transforms[0].val_clips

    def layers(self, sample: Sample, cache: PixelCache | None) -> dict[str, FrameLayer]:
        layer, video = video_frames(sample, cache), sample.record

        def paint(tile: Tile, out: NDArray[np.uint8]) -> None:
            """An error names the record's own file, or a mixup's partner would be blamed."""
            try:
                layer.paint(tile, out)
            except BadRecordError as error:
                frame = error.file.removeprefix(video.file).lstrip("/\\")
                raise BadRecordError(video.file, f"{frame}: {error.reason}") from error

        return {IMAGES: layer._replace(read=paint) if video.has_frame_files else layer}

    def targets_of(self, sample: Sample) -> Targets:
        if (label := sample.record.label) is None:
            return {"label": Label.blank()}
        return {"label": Label(label).renumbered(sample.subset.class_numbers)}

    def to_record(self, view: View, id_: str) -> FramesRecord:
        return replace(super().to_record(view, id_), label=view.targets["label"].label)

    def from_record(self, record: FramesRecord, before: View, classes: int) -> View:
        with wanting(Label, where := f"After a transform of yours, {record.id}"):
            new = before.targets["label"].edited(record.label)
        if not 0 <= new.label < classes:
            raise FeedlineError(f"{where} has label {new.label}, of {classes} classes.")
        return super().from_record(record, before, classes).with_targets(label=new)

    def collate(
        self,
        targets: Sequence[Targets],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Any],
        classes: int,
        **common: Any,
    ) -> ClassifyVideoBatch:
        mixed = any(isinstance(transform, Mixup | Cutmix) for transform in transforms)
        labels = Label.collate([each["label"] for each in targets], classes, mixed)
        return ClassifyVideoBatch(
            images=torch.from_numpy(arrays[IMAGES]).movedim(-1, -3),
            labels=torch.from_numpy(labels["labels"]),
            targets=torch.from_numpy(labels["targets"]),
            frame_indices=torch.tensor([each["frames"].choice.frames for each in targets]),
            val_clips=torch.full([len(targets)], self.pieces(transforms)),
            **common,
        )

    def sample_bytes(self, size: Size, transforms: Sequence[Any]) -> int:
        return transforms[0].frames * super().sample_bytes(size, transforms)

    def draw_strip(
        self, batch: Any, at: int, longest: int, classes: Sequence[str]
    ) -> tuple[Image.Image, str]:
        from feedline.tasks.classify_video.pictures import numbered_strip

        frames, numbers = batch.images[at].movedim(1, -1).numpy(), batch.frame_indices[at].tolist()
        return numbered_strip(frames, numbers, longest), shares_caption(batch, at, classes)

    def draw_record(
        self, record: Any, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> Image.Image | None:
        from feedline.tasks.classify_video.pictures import predicted

        return predicted(record, prediction, classes)

    def draw_mistake(
        self, sample: Sample, mistake: Mapping[str, Any], classes: Sequence[str], longest: int
    ) -> tuple[Image.Image | None, str]:
        from feedline.tasks.classify_video.pictures import overview

        return overview(sample.record, longest), mistake_caption(mistake)
