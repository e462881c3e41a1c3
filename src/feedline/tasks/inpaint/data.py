"""The data side of video inpainting."""

import logging
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from PIL import Image

from feedline.geometry.affine import Size
from feedline.geometry.tile import IMAGES
from feedline.geometry.view import Targets, Transform, View
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.recipe import Defaults, Recipe, Rows, Sample
from feedline.loader.recipes.sequences import SequenceRecipe, blank_row, require_files, video_frames
from feedline.media.cache import PixelCache
from feedline.plan.transform_list import name_and_settings
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.subset import SourceSubset
from feedline.targets.frames import FLOW, HOLES, FrameLayer
from feedline.tasks.inpaint.holes import Holes
from feedline.transforms.clip import Clip
from feedline.transforms.spatial import Resize
from feedline.transforms.table import COLOURS, CROPS, TURNS

log = logging.getLogger("feedline")

FLOWS = ("flow_forward", "flow_backward")


@dataclass(kw_only=True, eq=False)
class InpaintBatch(Batch):
    """`images` are [B, T, 3, H, W] and whole, since they are the target too."""

    masks: torch.Tensor  #: bool [B, T, 1, H, W], true in a hole
    frame_indices: torch.Tensor  #: int64 [B, T]
    #: bool [B, T]: false where validation shows a frame again, to fill a video's last clip.
    counted: torch.Tensor
    lengths: torch.Tensor  #: int64 [B], the frames of each whole video
    has_flow: torch.Tensor  #: bool [B]; the flow of the others is 0
    #: float32 [B, T, 2, H, W] in output pixels, if any source of the plan has flow.
    flow_forward: torch.Tensor | None = None
    flow_backward: torch.Tensor | None = None


@dataclass(frozen=True)
class InpaintRecipe(SequenceRecipe):
    kind = "videos"
    chooser = "clip"
    transforms: ClassVar[Mapping[str, type]] = {
        "clip": Clip,
        "holes": Holes,
        **CROPS,
        **TURNS,
        **COLOURS,
    }
    fit = Resize()

    flow: bool = False  #: whether any source has it

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((240, 432), ["clip", "resize", "flip", "holes"], ["resize", "holes"])

    def for_sources(self, subsets: Sequence[SourceSubset]) -> Recipe:
        require_files(subsets, Videos, "videos")
        return InpaintRecipe(any(subset.source[0].has_flow for subset in subsets))

    def pieces(self, transforms: Sequence[Any]) -> Callable[[Sized], int]:
        return lambda video: -(-len(video) // transforms[0].frames)

    def for_prediction(self, transforms: list[Any], options: Mapping[str, Any]) -> list[Any]:
        if "masks" in options:
            return [each for each in transforms if name_and_settings(each)[0] != "holes"]
        log.info("Without masks, the holes are the generated ones of validation.")
        return transforms

    def layers(self, sample: Sample, cache: PixelCache | None) -> dict[str, FrameLayer]:
        video, frames = sample.record, sample.choice.frames
        layers = {IMAGES: video_frames(sample, cache)}
        if video.has_masks:
            layers["masks"] = HOLES.holding(video.masks(frames, cache))
        for name in FLOWS if video.has_flow else ():
            layers[name] = FLOW.holding(video.flow(frames, name.removeprefix("flow_"), cache))
        return layers

    def render(self, view: View, rows: Rows) -> dict[str, NDArray[Any]]:
        painted = super().render(view, rows)
        if "masks" not in painted:
            painted["masks"] = blank_row("masks", HOLES, painted[IMAGES], rows)
        for name in FLOWS if self.flow else ():
            if name not in painted:
                blank_row(name, FLOW, painted[IMAGES], rows)
        if holes := view.targets.get("holes"):
            holes.draw(view.targets["frames"].choice.frames, painted["masks"])
        return painted

    def collate(
        self,
        targets: Sequence[Targets],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> InpaintBatch:
        clips = [each["frames"] for each in targets]
        for name in arrays.keys() & {IMAGES, *FLOWS}:
            common[name] = torch.from_numpy(arrays[name]).movedim(-1, -3)
        return InpaintBatch(
            masks=torch.from_numpy(arrays["masks"]).unsqueeze(2),
            frame_indices=torch.tensor([clip.choice.frames for clip in clips]),
            counted=torch.tensor([clip.choice.counted for clip in clips]),
            lengths=torch.tensor([len(clip.record) for clip in clips]),
            has_flow=torch.tensor([FLOWS[0] in clip.layers for clip in clips]),
            **common,
        )

    def sample_bytes(self, size: Size, transforms: Sequence[Any]) -> int:
        return transforms[0].frames * size[0] * size[1] * (4 + 16 * self.flow)

    def draw_strip(
        self, batch: Any, at: int, longest: int, classes: Sequence[str]
    ) -> tuple[Image.Image, str]:
        from feedline.tasks.inpaint.pictures import clip_strip

        caption = f"{batch.images.shape[1]} frames, {batch.masks[at].float().mean():.0%} in holes"
        return clip_strip(batch, at, longest), caption
