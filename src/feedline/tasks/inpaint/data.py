"""The data side of video inpainting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.geometry.affine import Size
from feedline.geometry.view import Transform
from feedline.geometry.warping import reading_size, warp_frame
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.recipe import Defaults, Recipe, Rows
from feedline.loader.recipes.sequences import Layers, SequenceRecipe, require_files
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.subset import SourceSubset
from feedline.tasks.inpaint.holes import Holes
from feedline.transforms.clip import Clip
from feedline.transforms.colour import ColorJitter, Hsv
from feedline.transforms.random_affine import RandomAffine
from feedline.transforms.reel import Reel
from feedline.transforms.spatial import CenterCrop, Flip, Letterbox, RandomResizedCrop, Resize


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
        "resize": Resize,
        "center_crop": CenterCrop,
        "random_resized_crop": RandomResizedCrop,
        "letterbox": Letterbox,
        "flip": Flip,
        "affine": RandomAffine,
        "hsv": Hsv,
        "color_jitter": ColorJitter,
    }
    fit = Resize()

    flow: bool = False  #: whether any source has it

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((240, 432), ["clip", "resize", "flip", "holes"], ["resize", "holes"])

    def for_sources(self, subsets: Sequence[SourceSubset]) -> Recipe:
        require_files(subsets, Videos, "videos")
        return InpaintRecipe(any(subset.source[0].has_flow for subset in subsets))

    def piece_length(self, transforms: Sequence[Any]) -> int:
        return transforms[0].frames

    def paint(self, reel: Reel, out: NDArray[np.uint8]) -> None:
        size = reading_size(reel.size, reel.size, reel.matrix, out.shape[1:3])
        read = reel.record.read if reel.piece is None else reel.record.read_exactly
        frames = read(reel.choice.frames, size, reel.cache)
        for pixels, place in zip(frames, out, strict=True):
            warp_frame(pixels, reel.size, reel.matrix, place)

    def layers(self, reel: Reel) -> Layers:
        video, frames = reel.record, reel.choice.frames
        layers = {"masks": video.masks(frames, reel.cache)} if video.has_masks else {}
        for direction in ("forward", "backward") if video.has_flow else ():
            layers[f"flow_{direction}"] = video.flow(frames, direction, reel.cache)
        return layers

    def complete(self, reel: Reel, done: dict[str, NDArray[Any]], rows: Rows) -> None:
        shape = done["frames"].shape[:3]
        if "masks" not in done:
            done["masks"] = rows("masks", shape, np.bool)
            done["masks"][...] = False
        if reel.holes:
            reel.holes.draw(reel.choice.frames, done["masks"])
        for name in ("flow_forward", "flow_backward") if self.flow else ():
            if name not in done:
                rows(name, (*shape, 2), np.float32)[...] = 0

    def collate(
        self,
        marks: Sequence[Reel],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> InpaintBatch:
        flows: dict[str, Any] = {
            name: torch.from_numpy(array).movedim(-1, -3)
            for name, array in arrays.items()
            if name.startswith("flow")
        }
        has_flow = [
            reel.edited.flow_forward is not None if reel.edited else reel.record.has_flow
            for reel in marks
        ]
        return InpaintBatch(
            images=torch.from_numpy(arrays["frames"]).movedim(-1, -3),
            masks=torch.from_numpy(arrays["masks"]).unsqueeze(2),
            frame_indices=torch.tensor([reel.choice.frames for reel in marks]),
            counted=torch.tensor([reel.choice.counted for reel in marks]),
            lengths=torch.tensor([len(reel.record) for reel in marks]),
            has_flow=torch.tensor(has_flow),
            **flows,
            **common,
        )

    def sample_bytes(self, size: Size, transforms: Sequence[Any]) -> int:
        return transforms[0].frames * size[0] * size[1] * (4 + 16 * self.flow)
